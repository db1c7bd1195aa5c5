"""`annotate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json, Overwrite
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    source: Annotated[Path, typer.Argument(metavar="RUN|DATA", help="A run, a dataset or a folder of images.")],
    out: Annotated[Path, typer.Option(help="The Labelme folder to make.")],
    model: Annotated[
        Path | None, typer.Option(help="A run or an exported file that pre-labels DATA's unlabelled images.")
    ] = None,
    image: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Send this image. Repeatable.")] = None,
    tag: Annotated[str | None, typer.Option(help="Send the images that have this tag in the App.")] = None,
    view: Annotated[str | None, typer.Option(help="Send the images of this saved view in the App.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Send only the worst N images.", metavar="N")] = None,
    suspicion: Annotated[
        float | None, typer.Option(min=0, max=1, help="The lowest suspicion that gives a suggestion. Default: 0.5.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(help="Suggest only this kind: missing, spurious, badly_placed or wrong_class. Repeatable."),
    ] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Write the folder without opening Labelme.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Open the worst images in Labelme, with the model's suggestions. Then `apply` writes the fixes to your files."""
    from nodule_data.workflows.annotate import Sending, annotate

    def show(result: Sending) -> None:
        show_findings(result.findings)
        emit(as_json, result, result.text())

    annotate(
        source,
        out,
        model=model,
        images=image or None,
        tag=tag,
        view=view,
        limit=limit,
        suspicion=suspicion,
        kinds=kind,
        app=not no_app,
        ready=show,
        overwrite=overwrite,
        options=options,
    )
