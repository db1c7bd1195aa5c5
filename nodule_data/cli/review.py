"""`review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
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
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The App's port. Default: the first free one from 5151.")
    ] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Load and exit.")] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Print the address without opening it.")] = False,
    as_json: Json = False,
) -> None:
    """Open the FiftyOne App on the defects that a model missed, or on a dataset. Ctrl-C stops it."""
    from nodule_data.review_app.review import Review, review

    def show(result: Review) -> None:
        emit(as_json, result, result.text())

    result = review(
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
