"""`label`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json, Settings, parse_settings
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data("unlabelled")
def command(
    options: "ReadOptions",
    photos: Annotated[list[Path], typer.Argument(help="Folders of photographs, with or without some labels.")],
    out: Annotated[Path, typer.Option(help="The folder for the pages and the model. Give it again to continue.")],
    model: Annotated[Path | None, typer.Option(metavar="RUN", help="A run to start from.")] = None,
    no_app: Annotated[
        bool, typer.Option("--no-app", help="One step: take in the finished files, learn, and write the next batch.")
    ] = False,
    batch: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Images to have ready. Default: 5; with --no-app, from 1 up to 40."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Time for each round of learning. Default: 1.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the labels that were written last.")] = False,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Label photographs in Labelme, with suggestions from a model that learns as you go."""
    from nodule_data.workflows.label.label import label

    result = label(
        photos,
        out,
        app=not no_app,
        batch=batch,
        minutes=minutes,
        model=model,
        undo=undo,
        settings=parse_settings(settings),
        options=options,
    )
    show_findings(result.findings)
    emit(as_json, result, result.text())
