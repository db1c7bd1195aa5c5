"""`report.html`: an evaluation or a comparison as one page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.causes import FN_CAUSES, FP_CAUSES
from nodule_data.evaluation.compare import Comparison, metric_title
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.report.page import Page, Picture
from nodule_data.evaluation.report.thumbnails import ERROR, PREDICTION, TRUTH, Mark, thumbnails
from nodule_data.evaluation.summary import number, operating_point, plate_sentence, span
from nodule_data.evaluation.suspects.ranking import KINDS, load_suspects
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

_CROPS = 18
_PLATES = 10
_SLICE_TITLES = {
    "size": "Size (square root of the area)",
    "crowding": "Crowding",
    "neighbours": "Neighbours",
    "position": "Position",
    "contrast": "Contrast with the surroundings",
}

# An image's position in the dataset, the boxes to draw (the crop is round the first), and a caption.
_Crop = tuple[int, Sequence[Mark], str]


def write_report(evaluation: Evaluation, path: StrPath) -> None:
    summary = evaluation.summary()
    defects = summary["tp"] + summary["fn"]
    page = Page(
        f"{evaluation.name} on {evaluation.split}",
        f"{summary['images']:,} images with {defects:,} defects. {operating_point(summary)} "
        "Ranges are 95% intervals from resampling the images.",
    )
    try:
        slices, advice = evaluation.slices(contrast=True), evaluation.advice(contrast=True)
    except NoduleError as error:  # a run copied without its images still has its figures
        slices, advice = summary["slices"], [*summary["advice"], f"Contrast is not measured. {error}"]
    headline = {"map50": "mAP@0.5", "map": "mAP@0.5:0.95", "precision": "Precision", "recall": "Recall"}
    page.figures(
        {title: f"{number(summary[key])}\n{span(summary['intervals'][key])}" for key, title in headline.items()}
        | {"Missed": f"{summary['fn']:,}\nof {defects:,} defects"}
        | {"False alarms": f"{summary['fp']:,}\nof {summary['tp'] + summary['fp']:,} boxes"}
    )
    page.notes([*advice, *summary["notes"]])
    _causes(page, evaluation, summary)
    _slices(page, slices)
    _classes(page, evaluation, summary)
    _plates(page, evaluation, summary["plates"])
    if evaluation.run:
        _suspects(page, evaluation.run)
        _training(page, evaluation.run)
    page.save(path)


def _gallery(page: Page, dataset: Dataset, crops: Sequence[_Crop], title: str) -> None:
    requests = [(dataset.samples[image], marks, marks[0].xyxy) for image, marks, _ in crops]
    try:
        jpegs = thumbnails(requests, dataset.intensity, 224)
    except NoduleError as error:
        page.notes([f"No pictures. {error}"])
        return
    names = [dataset.samples[image].name for image, _, _ in crops]
    if len({sample.name.rpartition("/")[0] for sample in dataset.samples}) == 1:
        names = [name.rpartition("/")[2] for name in names]
    captions = (f"{caption}\n{name}" for (_, _, caption), name in zip(crops, names, strict=True))
    page.gallery(map(Picture, jpegs, captions), title)


def _corners(row: Any) -> tuple[float, float, float, float]:
    return row.x0, row.y0, row.x1, row.y1


def _varied(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """The first few rows for each value of `by`."""
    turns = np.argsort(rows.groupby(by).cumcount().to_numpy(), kind="stable")
    return rows.iloc[turns[:_CROPS]].sort_values(by, kind="stable")


def _causes(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    page.section("Why it errs", f"The gain is the mAP@{evaluation.iou:g} that mending that cause alone would add.")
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
    crops: list[_Crop] = []
    for row in _varied(misses, "cause").itertuples():
        marks, caption = [Mark(_corners(row), ERROR)], f"{row.label}: {FN_CAUSES[row.cause].lower()}"
        if row.partner >= 0:
            guess = boxes.iloc[row.partner]
            marks.append(Mark(_corners(guess), PREDICTION))
            caption += f" ({'' if guess.label == row.label else guess.label + ' '}{guess.score:.2f})"
        crops.append((row.sample, marks, caption))
    _gallery(
        page, evaluation.dataset, crops, "The largest misses of each cause (orange: the label; blue: the model's box)"
    )

    crops = []
    for row in boxes[boxes.outcome == "fp"].nlargest(_CROPS * 2 // 3, "score").itertuples():
        label = [Mark(_corners(boxes.iloc[row.partner]), TRUTH)] if row.partner >= 0 else []
        caption = f"{row.label} {row.score:.2f}: {FP_CAUSES[row.cause].lower()}"
        crops.append((row.sample, [Mark(_corners(row), PREDICTION), *label], caption))
    _gallery(
        page, evaluation.dataset, crops, "The most confident false alarms (blue: the model's box; green: the label)"
    )


def _slices(page: Page, slices: list[dict[str, Any]]) -> None:
    if not slices:
        return
    page.section("Where it misses", "For a run, sizes are in pixels of the model's input.")
    titles = {"slice": "Defects that are", "truths": "Count", "fn": "Missed", "recall": "Recall"}
    for by, rows in pd.DataFrame(slices).groupby("by", sort=False):
        page.table(rows[list(titles)].rename(columns=titles), {"Recall": "{:.1%}"}, title=_SLICE_TITLES[by])


def _classes(page: Page, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    page.section("Classes")
    titles = {"ap50": "AP@0.5", "ap50_interval": "95% interval", "ap": "AP@0.5:0.95", "ar": "AR@0.5:0.95"}
    titles |= {"precision": "Precision", "recall": "Recall", "conf": "Threshold"}
    titles |= {"tp": "Found", "fp": "False alarms", "fn": "Missed"}
    classes = {name: row | {"ap50_interval": span(row["ap50_interval"])} for name, row in summary["per_class"].items()}
    page.table(pd.DataFrame.from_dict(classes, "index").rename(columns=titles).rename_axis("Class"), index=True)
    curves, marks = {}, {}
    for label, (name, row) in enumerate(summary["per_class"].items()):
        if row["ap50"] is not None:
            curves[name] = np.linspace(0, 1, 101), evaluation.coco.precision[0, :, label, 0]
            if evaluation.iou == 0.5 and row["precision"] is not None:
                marks[name] = row["recall"], row["precision"]
    page.lines(curves, "Precision and recall at IoU 0.5 (dots: the thresholds)", "recall", "precision", marks)
    sizes = pd.DataFrame.from_dict(summary["per_size"], "index").rename(columns=titles)
    sizes.index = pd.Index(["small (to 32 px)", "medium (to 96 px)", "large"], name="Size")
    page.table(sizes, index=True, title="COCO's sizes, in pixels of the image")
    page.table(evaluation.confusion(), index=True, heat=True, title="Confusion: labelled (rows), predicted (columns)")


def _plates(page: Page, evaluation: Evaluation, plates: Mapping[str, Any]) -> None:
    page.section("Plates", plate_sentence(plates))
    images, grades = evaluation.images, evaluation.grades
    page.scatter(images.truths, images.predicted, "Defects on each plate", "labelled", "counted", diagonal=True)
    confusion = pd.DataFrame.from_dict(plates["grade_confusion"], "index").rename_axis("labelled")
    title = f"Grades (Good to {grades.good}, Neutral to {grades.neutral})"
    page.table(confusion, index=True, heat=True, title=title)
    wrong = images[images.count_error != 0].sort_values("count_error", key=abs, ascending=False, kind="stable")
    titles = {"image": "Image", "truths": "Labelled", "predicted": "Counted", "count_error": "Error"}
    titles |= {"true_grade": "True grade", "grade": "Grade"}
    if len(wrong):
        page.table(
            wrong[list(titles)][:_PLATES].rename(columns=titles), {"Error": "{:+,}"}, title="Largest count errors"
        )


def _suspects(page: Page, run: Run) -> None:
    suspects = load_suspects(run)
    if suspects is None:
        return
    likely = suspects[suspects.likely]
    page.section(
        "Suspect labels",
        f"{len(likely):,} likely label errors, found by models that did not train on these images. "
        "Judge them with `review` or `annotate`.",
    )
    if likely.empty:
        return
    page.table(pd.crosstab(likely.kind.map(KINDS).rename("Kind"), likely.split), index=True)
    position = {sample.name: place for place, sample in enumerate(run.dataset.samples)}
    crops: list[_Crop] = []
    for row in _varied(likely, "kind").itertuples():
        marks = [] if row.kind == "missing" else [Mark(_corners(row), ERROR)]
        if row.kind != "spurious":
            marks.append(Mark((row.sx0, row.sy0, row.sx1, row.sy1), PREDICTION))
        other = f", rather {row.suggested_label}" if row.kind == "wrong_class" else ""
        crops.append((position[row.image], marks, f"{KINDS[row.kind]}: {row.label}{other} ({row.suspicion:.2f})"))
    _gallery(page, run.dataset, crops, "The strongest of each kind (orange: the label; blue: the suggestion)")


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


def write_comparison(comparison: Comparison, path: StrPath) -> None:
    base, *others = comparison.evaluations
    page = Page(
        f"Against {base.name}, on {base.split}",
        f"{len(base.dataset.samples):,} images. Intervals come from resampling the same images for both models.",
    )
    page.notes(comparison.notes)
    for other in others:
        changes = comparison.changes[comparison.changes.run == other.name]
        counts = {change: int((changes.change == change).sum()) for change in ("found", "lost")}
        page.section(
            other.name, f"Found {counts['found']:,} defects that {base.name} missed, and lost {counts['lost']:,}."
        )
        table = comparison.table[comparison.table.run == other.name].drop(columns="run")
        table = table.assign(metric=table.metric.map(metric_title)).rename(columns=str.capitalize)
        page.table(table, dict.fromkeys(("Difference", "Low", "High"), "{:+.3f}"))
        for change, colour in (("lost", ERROR), ("found", TRUTH)):
            crops: list[_Crop] = [
                (row.sample, [Mark(_corners(row), colour)], f"{row.label}: {FN_CAUSES[row.cause].lower()}")
                for row in _varied(changes[changes.change == change], "label").itertuples()
            ]
            _gallery(page, base.dataset, crops, f"{change.capitalize()}, with the cause of the miss")
    page.save(path)
