"""`compare`."""

from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json
from nodule_data.cli.score_options import Conf, Iou, Recall, Report, Split, check_outputs


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="The first is the baseline.")],
    split: Split = None,
    conf: Conf = None,
    iou: Iou = 0.5,
    recall: Recall = None,
    report: Report = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the defects found and lost.")] = None,
    as_json: Json = False,
) -> None:
    """Compare runs on the same images: differences with intervals, and the defects found and lost."""
    from nodule_data.evaluation.compare import compare
    from nodule_data.system.csv_files import write_csv

    check_outputs(report, csv)
    if len(runs) < 2:
        raise typer.BadParameter("give two or more runs", param_hint="RUN")
    comparison = compare(runs, split, conf, iou, recall)
    if report:
        from nodule_data.evaluation.report.pages import write_comparison

        write_comparison(comparison, report)
    if csv:
        write_csv(comparison.changes.drop(columns="sample"), csv)
    emit(as_json, comparison.summary(), comparison.text())
