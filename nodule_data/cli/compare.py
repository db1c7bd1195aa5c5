"""`compare`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json
from nodule_data.cli.read_options import read_options, reads_data
from nodule_data.cli.score_options import Conf, GradeLimits, Iou, Recall, Report, Split, check_outputs

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN RUN...", help="The first is the baseline. With --data, also exported files and results files."
        ),
    ],
    data: Annotated[
        Path | None, typer.Option(help="Score all on this dataset, each model with its stored thresholds.")
    ] = None,
    gate: Annotated[bool, typer.Option("--gate", help="Exit with 1 if a new model may be worse.")] = False,
    margin: Annotated[float, typer.Option(min=0, max=1, help="The loss that still counts as no worse.")] = 0.05,
    split: Split = None,
    conf: Conf = None,
    iou: Iou = 0.5,
    recall: Recall = None,
    grades: GradeLimits = None,
    report: Report = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the defects found and lost.")] = None,
    as_json: Json = False,
) -> None:
    """Compare models on the same images: is the new one better, worse, or at least no worse?"""
    from nodule_data.system.csv_files import write_csv
    from nodule_data.workflows.compare import compare

    check_outputs(report, csv)
    if len(models) < 2:
        raise typer.BadParameter("give two or more runs", param_hint="RUN")
    if data is None and options != read_options():
        raise typer.BadParameter("the options for reading data need --data: a run keeps its own labels")
    comparison = compare(models, split, conf, iou, recall, data=data, options=options, grades=grades, margin=margin)
    if data:
        show_findings(comparison.evaluations[0].dataset.findings)
    if report:
        from nodule_data.evaluation.report.comparison_page import write_comparison

        write_comparison(comparison, report)
    if csv:
        write_csv(comparison.changes.drop(columns="sample"), csv)
    emit(as_json, comparison.summary(), comparison.text())
    if gate and (shut := [name for name, result in comparison.gates.items() if not result.passed]):
        print(f"The gate fails for {', '.join(shut)}: it may be worse than the baseline.", file=sys.stderr)
        raise typer.Exit(1)
