"""review and doctor."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import Json, emit
from nodule_data.cli.reading import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

app = typer.Typer()


@app.command()
@reads_data()
def review(
    options: "ReadOptions",
    source: Annotated[Path, typer.Argument(metavar="RUN|DATA", help="A run, or a dataset in any format.")],
    predictions: Annotated[
        Path | None,
        typer.Argument(metavar="[PREDICTIONS|RUN]", help="Any detector's predictions, or a run to show side by side."),
    ] = None,
    split: Annotated[str | None, typer.Option(help="The split to score. Default: test, else val, else all.")] = None,
    conf: Annotated[float | None, typer.Option(min=0, max=1, help="The threshold. Default: chosen on val.")] = None,
    iou: Annotated[float, typer.Option(min=0, max=1, help="The overlap that makes a match.")] = 0.5,
    recall: Annotated[float | None, typer.Option(min=0, max=1, help="Choose thresholds for this recall.")] = None,
    audit: Annotated[
        bool | None,
        typer.Option(help="Also run the checks that read every image. Default: when there are no predictions."),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Discard the tags and edits of earlier reviews.")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: the first free one from 5151.")] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Load and exit.")] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Print the address without opening it.")] = False,
    as_json: Json = False,
) -> None:
    """Open the FiftyOne App on the defects that a model missed, or on a dataset. Ctrl-C stops it."""
    from nodule_data.curation.review import reviewing

    def show(result: reviewing.Review) -> None:
        emit(as_json, result, result.text())

    result = reviewing.review(
        source,
        predictions,
        split=split,
        conf=conf,
        iou=iou,
        recall=recall,
        audit=audit,
        reset=reset,
        port=port,
        app=not no_app,
        browser=not no_browser,
        ready=show,
        options=options,
    )
    if no_app:
        show(result)


@app.command()
def doctor(
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Fetch MongoDB now if it is missing, for offline use.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what is installed, what is missing and how to mend it. Exit 1 if something installed is broken."""
    from nodule_data.loop import checkup

    result = checkup.doctor(fetch)
    emit(as_json, result, result.text())
    if not result.ok:
        raise typer.Exit(1)
