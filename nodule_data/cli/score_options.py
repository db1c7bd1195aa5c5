"""The options of the commands that score a model."""

from pathlib import Path
from typing import Annotated

import typer

Split = Annotated[str | None, typer.Option(help="The split to score, or all. Default: test, if it was predicted.")]
Conf = Annotated[float | None, typer.Option(min=0, max=1, help="One score threshold. Default: best F1 on val.")]
Iou = Annotated[float, typer.Option(min=0, max=1, help="The overlap at which a box counts as found.")]
Recall = Annotated[float | None, typer.Option(min=0, max=1, help="Choose thresholds for this recall on val.")]
GradeLimits = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]GOOD,NEUTRAL",
        help="The highest Good and Neutral counts, for all defects or one class. Repeatable. Default: the model's. "
        "Otherwise 0,0, or 30,100 if plates often have over 100 defects.",
    ),
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")]


def check_outputs(report: Path | None, csv: Path | None) -> None:
    """The extension keeps a slip of the hand from replacing an annotation or the predictions."""
    for option, path, extensions in (("--report", report, (".html", ".htm")), ("--csv", csv, (".csv",))):
        if path and path.suffix.lower() not in extensions:
            raise typer.BadParameter(f"give a file name that ends in {extensions[0]}", param_hint=option)
