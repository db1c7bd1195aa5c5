"""`evaluate`."""

import atexit
import gc
import os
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
    source: Annotated[Path, typer.Argument(metavar="RUN|DATA", help="A run, or a dataset.")],
    predictions: Annotated[
        Path | None, typer.Argument(help="With DATA: COCO results, or a folder of scored YOLO text files.")
    ] = None,
    split: Split = None,
    conf: Conf = None,
    iou: Iou = 0.5,
    recall: Recall = None,
    grades: GradeLimits = None,
    line: Annotated[Path | None, typer.Option(metavar="FILE", help="Grade the plates by this line file.")] = None,
    report: Report = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write every box with its outcome.")] = None,
    as_json: Json = False,
) -> None:
    """Score a run or any detector's predictions, and say why each error happened."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that hotcoco needs
    atexit.register(gc.freeze)  # spares the interpreter a last search for cycles
    from msgspec.structs import replace

    from nodule_data.evaluation.evaluate import evaluate
    from nodule_data.evaluation.summary import describe

    check_outputs(report, csv)
    if predictions is None and options != read_options():
        raise typer.BadParameter("the options for reading DATA need PREDICTIONS too: a run keeps its own labels")
    options = replace(options, need_images=bool(report))
    evaluation = evaluate(source, predictions, split, conf, iou, recall, options, grades)
    if line:
        from nodule_data.line.labelled_plates import graded_by_line, line_summary

        evaluation = graded_by_line(evaluation, line, with_limits=bool(grades))
    if not evaluation.run:
        show_findings(evaluation.dataset.findings)
    if report:
        from nodule_data.evaluation.report.evaluation_page import write_report

        write_report(evaluation, report)
    if csv:
        from nodule_data.system.csv_files import write_csv

        write_csv(evaluation.boxes.reset_index(names="row").drop(columns="sample"), csv)
    findings = {"findings": evaluation.dataset.findings} if evaluation.dataset.findings and not evaluation.run else {}
    summary = evaluation.summary() | ({"line": line_summary(evaluation)} if line else {})
    emit(as_json, summary | findings, describe(evaluation, summary))
