"""`report.html`: an evaluation as one page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nodule_data.converters.outlines import label_outline
from nodule_data.converters.predictions.segmentations import to_outline
from nodule_data.evaluation.answer import evaluation_answer
from nodule_data.evaluation.causes import FN_CAUSES, FP_CAUSES
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.report.galleries import (
    CROPS,
    Shot,
    add_counts,
    add_gallery,
    add_plates,
    mark_of,
    varied,
)
from nodule_data.evaluation.report.page import Page
from nodule_data.evaluation.report.thumbnails import ERROR, PREDICTION, TRUTH, Mark
from nodule_data.evaluation.summary import (
    count_sentence,
    images_text,
    number,
    operating_point,
    outline_figures,
    outline_sentence,
    span,
)
from nodule_data.evaluation.suspects.ranking import load_suspects
from nodule_data.evaluation.suspects.summary import lot_findings, mistakes
from nodule_data.evaluation.titles import OUTLINE_TERMS, TERMS, split_title
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.plurals import counted

_PLATES = 10
_NAMED_COLUMNS = 45  # letters in all class names. With more, the confusion matrix numbers its columns
_SLICE_TITLES = {
    "size": "Size (square root of the area)",
    "crowding": "Crowding",
    "neighbours": "Neighbours",
    "position": "Position",
    "contrast": "Contrast with the surroundings",
}


def write_report(evaluation: Evaluation, path: StrPath) -> None:
    summary = evaluation.summary()
    defects = summary["tp"] + summary["fn"]
    page = Page(
        f"{evaluation.name} on {split_title(evaluation.split)}",
        f"{images_text(evaluation)} with {counted(defects, 'defect')}.",
    )
    page.answer(evaluation_answer(evaluation))
    try:
        slices, advice = evaluation.slices(contrast=True), evaluation.advice(contrast=True)
    except NoduleError as error:  # a run copied without its images still has its figures
        slices, advice = summary["slices"], [*summary["advice"], f"Contrast is not measured. {error}"]
    page.notes(summary["notes"])
    _plates(page, evaluation, summary["plates"])
    page.section("Defects", TERMS)
    headline = {"recall": "Recall", "precision": "Precision", "map50": "mAP@0.5", "map": "mAP@0.5:0.95"}
    page.figures(
        {"Missed": f"{summary['fn']:,}\nof {counted(defects, 'defect')}"}
        | {"False alarms": f"{summary['fp']:,}\nof {counted(summary['tp'] + summary['fp'], 'box')}"}
        | {title: f"{number(summary[key])}\n{span(summary['intervals'][key])}" for key, title in headline.items()}
    )
    ranged = any(summary["intervals"][key] for key in headline)
    page.text(operating_point(summary) + (" Each range holds the true figure with 95% confidence." if ranged else ""))
    page.notes(advice)
    _causes(page, evaluation, summary)
    _outlines(page, evaluation, summary)
    _slices(page, slices)
    _classes(page, evaluation, summary)
    if evaluation.run:
        _suspects(page, evaluation.run)
        _training(page, evaluation.run)
    page.save(path)


def _causes(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    page.section(
        "Causes of the errors", f"The gain is the mAP@{evaluation.iou:g} that fixing that cause alone would add."
    )
    for side, title, names in (("fn", "Missed defects", FN_CAUSES), ("fp", "False alarms", FP_CAUSES)):
        rows = [
            (names[cause], row["count"], row["count"] / max(summary[side], 1), row["ap_gain"])
            for cause, row in summary["causes"][side].items()
        ]
        table = pd.DataFrame(rows, columns=["Cause", "Count", "Share", "Gain"])
        page.table(table, {"Share": "{:.0%}", "Gain": "{:+.3f}"}, title=title)

    boxes = evaluation.boxes
    misses = boxes[boxes.outcome == "fn"]
    # The worst misses are the large ones: they matter most and have the least excuse.
    misses = misses.iloc[np.argsort(-((misses.x1 - misses.x0) * (misses.y1 - misses.y0)).to_numpy(), kind="stable")]
    crops: list[Shot] = []
    for row in varied(misses, "cause").itertuples():
        marks, caption = [mark_of(evaluation, row.Index, ERROR)], f"{row.label}: {FN_CAUSES[row.cause].lower()}"
        if row.partner >= 0:
            guess = boxes.iloc[row.partner]
            marks.append(mark_of(evaluation, row.partner, PREDICTION))
            caption += f" ({'' if guess.label == row.label else guess.label + ' '}{guess.score:.2f})"
        crops.append((row.sample, marks, caption))
    add_gallery(
        page, evaluation.dataset, crops, "The largest misses of each cause (orange: the label; blue: the model's box)"
    )

    crops = []
    for row in boxes[boxes.outcome == "fp"].nlargest(CROPS * 2 // 3, "score").itertuples():
        label = [mark_of(evaluation, row.partner, TRUTH)] if row.partner >= 0 else []
        caption = f"{row.label} {row.score:.2f}: {FP_CAUSES[row.cause].lower()}"
        crops.append((row.sample, [mark_of(evaluation, row.Index, PREDICTION), *label], caption))
    add_gallery(
        page, evaluation.dataset, crops, "The most confident false alarms (blue: the model's box; green: the label)"
    )


def _outlines(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    if not (scores := evaluation.outlines):
        return
    page.section("Outlines", OUTLINE_TERMS)
    page.figures({title[0].upper() + title[1:]: "\n".join(cells) for title, cells in outline_figures(summary).items()})
    page.text(outline_sentence(summary["outlines"]))
    worst = np.argsort(-np.abs(scores.area_errors), kind="stable")[: CROPS * 2 // 3]
    guesses = evaluation.boxes.iloc[len(evaluation.matching.truth) + scores.found[worst]]
    crops: list[Shot] = []
    for row, error in zip(guesses.itertuples(), scores.area_errors[worst], strict=True):
        marks = [mark_of(evaluation, row.partner, TRUTH), mark_of(evaluation, row.Index, PREDICTION)]
        crops.append((row.sample, marks, f"{row.label} {row.score:.2f}: area {error:+.0%}"))
    add_gallery(page, evaluation.dataset, crops, "The largest errors in area (green: the label; blue: the model)")


def _slices(page: Page, slices: list[dict[str, Any]]) -> None:
    if not slices:
        return
    page.section("Where it misses", "For a run, sizes are in pixels of the model's input.")
    titles = {"slice": "Defects that are", "truths": "Count", "fn": "Missed", "recall": "Recall"}
    for by, rows in pd.DataFrame(slices).groupby("by", sort=False):
        page.table(rows[list(titles)].rename(columns=titles), {"Recall": "{:.1%}"}, title=_SLICE_TITLES[by])


def _classes(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    if not summary["per_class"]:
        return
    page.section("Classes")
    classes = {name: row | {"ap50_interval": span(row["ap50_interval"])} for name, row in summary["per_class"].items()}
    table = pd.DataFrame.from_dict(classes, "index").rename_axis("Class")
    counts = {"tp": "Found", "fn": "Missed", "fp": "False alarms", "recall": "Recall", "precision": "Precision"}
    counts |= {"conf": "Threshold"}
    titles = {"ap50": "AP@0.5", "ap50_interval": "95% interval", "ap": "AP@0.5:0.95"}
    if evaluation.outlines:
        titles |= {"mask_ap50": "Mask AP@0.5", "mask_ap": "Mask AP@0.5:0.95"}
    for title, columns in (("At the thresholds", counts), ("Over all thresholds", titles)):
        page.table(table[list(columns)].rename(columns=columns), index=True, title=title)
    curves, marks = {}, {}
    for label, (name, row) in enumerate(summary["per_class"].items()):
        if row["ap50"] is not None:
            curves[name] = np.linspace(0, 1, 101), evaluation.coco.precision[0, :, label, 0]
            if evaluation.iou == 0.5 and row["precision"] is not None:
                marks[name] = row["recall"], row["precision"]
    if curves:
        page.lines(curves, "Precision and recall at IoU 0.5 (dots: the thresholds)", "recall", "precision", marks)
    sizes = pd.DataFrame.from_dict(summary["per_size"], "index").rename(columns=titles | {"ar": "Mean recall"})
    sizes.index = pd.Index(["small (to 32 px)", "medium (to 96 px)", "large"], name="Size")
    page.table(sizes, index=True, title="COCO's sizes, in pixels of the image")
    confusion = evaluation.confusion()
    if sum(map(len, confusion.columns)) > _NAMED_COLUMNS:
        numbers = [str(number) for number in range(1, len(confusion) + 1)]
        rows = pd.Index([f"{n}. {name}" for n, name in zip(numbers, confusion.index, strict=True)], name="labelled")
        confusion = confusion.set_axis(rows).set_axis(numbers, axis="columns")
    page.table(confusion, index=True, heat=True, title="Confusion: labelled (rows), predicted (columns)")


def _plates(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    page.section("Plates", f"A plate is bad if its labels give a grade below Good. {count_sentence(summary)}")
    images, plates = evaluation.images, evaluation.plates
    add_plates(page, evaluation, plates.bad & plates.passed, "Bad plates that passed")
    add_plates(page, evaluation, plates.good & ~plates.passed, "Good plates that were rejected")
    page.scatter(images.truths, images.predicted, "Defects on each plate", "labelled", "counted", diagonal=True)
    confusion = pd.DataFrame.from_dict(summary["grade_confusion"], "index").rename_axis("True grade")
    page.table(confusion, index=True, heat=True, title="Grades: by the labels (rows), by the model (columns)")
    wrong = images[images.count_error != 0].sort_values("count_error", key=abs, ascending=False, kind="stable")
    if len(wrong):
        add_counts(page, wrong[:_PLATES], "Largest count errors")


def _suspects(page: Page, run: Run) -> None:
    suspects = load_suspects(run)
    if suspects is None:
        return
    likely = mistakes(suspects)
    page.section(
        "Suspect labels",
        f"{counted(len(likely), 'likely label error')}, found by models that did not train on these images. "
        "Judge them with `review` or `annotate`.",
    )
    if likely.empty:
        return
    page.notes(finding["message"] for finding in lot_findings(suspects))
    page.table(pd.crosstab(likely.title.rename("Kind"), likely.split), index=True)
    position = {sample.name: place for place, sample in enumerate(run.dataset.samples)}
    crops: list[Shot] = []
    for row in varied(likely, "title").itertuples():
        sample = run.dataset.samples[position[row.image]]
        marks = [
            Mark(box.xyxy, ERROR, label_outline(box, sample.width, sample.height))
            for box in sample.boxes
            if box.id == row.box_id
        ]
        if row.kind != "spurious":
            marks.append(Mark((row.sx0, row.sy0, row.sx1, row.sy1), PREDICTION, to_outline(row.suggested_outline)))
        other = f", rather {row.suggested_label}" if row.kind == "wrong_class" else ""
        crops.append((position[row.image], marks, f"{row.title}: {row.label}{other} ({row.suspicion:.2f})"))
    add_gallery(page, run.dataset, crops, "The strongest of each kind (orange: the label; blue: the suggestion)")


def _training(page: Page, run: Run) -> None:
    path = run.folder / "history.csv"
    if not path.is_file():
        return
    page.section("Training")
    try:
        curves = pd.read_csv(path, dtype=float, index_col="epoch")
    except ValueError as error:
        page.notes([f"{path}: is damaged ({error})."])
        return
    for word, title in (("loss", "Loss"), ("map", "mAP on val")):
        columns = {name: column.dropna() for name, column in curves.items() if word in name}
        if series := {name: (column.index, column) for name, column in columns.items() if len(column)}:
            page.lines(series, title, "epoch")
