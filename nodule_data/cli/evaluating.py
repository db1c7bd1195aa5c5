"""evaluate, compare and suspects."""

import atexit
import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.ablating import Ray
from nodule_data.cli.console import Json, Seed, emit, show_findings
from nodule_data.cli.reading import read_options, reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

app = typer.Typer()

Split = Annotated[str | None, typer.Option(help="The split to score, or all. Default: test, if it was predicted.")]
Conf = Annotated[float | None, typer.Option(min=0, max=1, help="One score threshold. Default: best F1 on val.")]
Iou = Annotated[float, typer.Option(min=0, max=1, help="The overlap at which a box counts as found.")]
Recall = Annotated[float | None, typer.Option(min=0, max=1, help="Choose thresholds for this recall on val.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")]


def _check_outputs(report: Path | None, csv: Path | None) -> None:
    """The extension keeps a slip of the hand from replacing an annotation or the predictions."""
    for option, path, extensions in (("--report", report, (".html", ".htm")), ("--csv", csv, (".csv",))):
        if path and path.suffix.lower() not in extensions:
            raise typer.BadParameter(f"give a file name that ends in {extensions[0]}", param_hint=option)


@app.command()
@reads_data()
def evaluate(
    options: "ReadOptions",
    source: Annotated[Path, typer.Argument(metavar="RUN|DATA", help="A run, or a dataset.")],
    predictions: Annotated[
        Path | None, typer.Argument(help="With DATA: COCO results, or a folder of scored YOLO text files.")
    ] = None,
    split: Split = None,
    conf: Conf = None,
    iou: Iou = 0.5,
    recall: Recall = None,
    grades: Annotated[
        list[str] | None,
        typer.Option(metavar="[CLASS=]GOOD,NEUTRAL", help="The highest count of each grade. Default: 30,100."),
    ] = None,
    report: Report = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write every box with its outcome.")] = None,
    as_json: Json = False,
) -> None:
    """Score a run or any detector's predictions, and say why each error happened."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that hotcoco needs
    atexit.register(gc.freeze)  # spares the interpreter a last search for cycles
    from msgspec.structs import replace

    from nodule_data.evaluation import evaluating
    from nodule_data.evaluation.grading import parse_grades
    from nodule_data.evaluation.wording import describe

    _check_outputs(report, csv)
    if predictions is None and options != read_options():
        raise typer.BadParameter("the options for reading DATA need PREDICTIONS too: a run keeps its own labels")
    options = replace(options, need_images=bool(report))
    limits = parse_grades(grades) if grades else None
    evaluation = evaluating.evaluate(source, predictions, split, conf, iou, recall, options, limits)
    if not evaluation.run:
        show_findings(evaluation.dataset.findings)
    if report:
        from nodule_data.evaluation.report import write_report

        write_report(evaluation, report)
    if csv:
        from nodule_data.evaluation.tables import write_csv

        write_csv(evaluation.boxes.reset_index(names="row").drop(columns="sample"), csv)
    findings = {"findings": evaluation.dataset.findings} if evaluation.dataset.findings and not evaluation.run else {}
    summary = evaluation.summary()
    emit(as_json, summary | findings, describe(evaluation, summary))


@app.command()
def compare(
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
    from nodule_data.evaluation import comparing
    from nodule_data.evaluation.tables import write_csv

    _check_outputs(report, csv)
    if len(runs) < 2:
        raise typer.BadParameter("give two or more runs", param_hint="RUN")
    comparison = comparing.compare(runs, split, conf, iou, recall)
    if report:
        from nodule_data.evaluation.report import write_comparison

        write_comparison(comparison, report)
    if csv:
        write_csv(comparison.changes.drop(columns="sample"), csv)
    emit(as_json, comparison.summary(), comparison.text())


@app.command()
def suspects(
    run: Annotated[Path, typer.Argument(help="A finished run. The ranking is stored in it.")],
    minutes: Annotated[float | None, typer.Option(help="The time for all folds together. Default: 10.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Epochs for each fold, in place of a time.")] = None,
    folds: Annotated[int | None, typer.Option(min=2, help="Default: those of `split --folds`, else 3.")] = None,
    seed: Seed = 0,
    ray: Ray = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the whole ranking.")] = None,
    as_json: Json = False,
) -> None:
    """Rank labels that are likely missing, spurious, badly placed or wrongly named, by cross-validation."""
    from nodule_data.evaluation.suspects import describe_suspects, summarise_suspects
    from nodule_data.evaluation.tables import write_csv
    from nodule_data.loop.crossval import find_suspects

    _check_outputs(None, csv)
    ranking = find_suspects(run, minutes, folds, seed, ray, epochs=epochs)
    if csv:
        write_csv(ranking, csv)
    emit(as_json, summarise_suspects(ranking), describe_suspects(ranking))
