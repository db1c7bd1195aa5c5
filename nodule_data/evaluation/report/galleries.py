"""Rows of pictures for a page: crops round a box, or whole plates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodule_data.converters.outlines import label_outline
from nodule_data.converters.predictions.segmentations import to_outline
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.report.page import Page, Picture
from nodule_data.evaluation.report.thumbnails import ERROR, PREDICTION, TRUTH, Mark, thumbnails
from nodule_data.system.findings import NoduleError

CROPS = 18
_PLATES = 200  # more pictures would make the file too large to send

# An image's position in the dataset, the boxes to draw (a crop is round the first), and a caption.
Shot = tuple[int, Sequence[Mark], str]


def mark_of(evaluation: Evaluation, row: int, colour: tuple[int, int, int]) -> Mark:
    """A row of `evaluation.boxes`, with its outline if it has one."""
    truth, predicted = evaluation.matching.truth, evaluation.matching.predicted
    if row < len(truth):
        sample = evaluation.dataset.samples[truth.image[row]]
        box = sample.boxes[row - np.searchsorted(truth.image, truth.image[row])]
        return Mark(box.xyxy, colour, label_outline(box, sample.width, sample.height))
    guess = predicted[row - len(truth) :][:1]
    return Mark(tuple(guess.xyxy[0]), colour, to_outline(guess.segmentations[0]))


def varied(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """The first few rows for each value of `by`."""
    turns = np.argsort(rows.groupby(by).cumcount().to_numpy(), kind="stable")
    return rows.iloc[turns[:CROPS]].sort_values(by, kind="stable")


def add_gallery(page: Page, dataset: Dataset, shots: Sequence[Shot], title: str, whole: bool = False) -> bool:
    """Whether the images could be read."""
    requests = [(dataset.samples[image], marks, None if whole else marks[0].xyxy) for image, marks, _ in shots]
    try:
        jpegs = thumbnails(requests, dataset.intensity, 384 if whole else 224)
    except NoduleError as error:
        page.notes([f"No pictures. {error}"])
        return False
    names = [dataset.samples[image].name for image, _, _ in shots]
    if len({sample.name.rpartition("/")[0] for sample in dataset.samples}) == 1:
        names = [name.rpartition("/")[2] for name in names]
    captions = (f"{caption}\n{name}" for (_, _, caption), name in zip(shots, names, strict=True))
    page.gallery(map(Picture, jpegs, captions), title, wide=whole)
    return True


def add_plates(page: Page, evaluation: Evaluation, chosen: np.ndarray, title: str) -> None:
    """Every plate that the mask `chosen` marks, worst count first. Those with no picture are listed."""
    images = evaluation.images[chosen].sort_values("count_error", key=abs, ascending=False, kind="stable")
    shown, boxes = images[:_PLATES], evaluation.boxes
    drawn = boxes[boxes["sample"].isin(shown.index) & boxes.outcome.isin(["fn", "fp", "tp"])]
    colours = {"fn": ERROR, "fp": PREDICTION, "tp": TRUTH}
    marks: dict[int, list[Mark]] = {image: [] for image in shown.index}
    for row in drawn[(drawn.kind == "truth") | (drawn.outcome == "fp")].itertuples():
        marks[row.sample].append(mark_of(evaluation, row.Index, colours[row.outcome]))
    shots = [
        (row.Index, marks[row.Index], f"{row.truths:,} labelled, {row.predicted:,} counted")
        for row in shown.itertuples()
    ]
    legend = "orange: missed; green: found; blue: false alarm"
    pictured = add_gallery(page, evaluation.dataset, shots, f"{title}: {len(images):,} ({legend})", whole=True)
    if len(rest := images[_PLATES if pictured else 0 :]):
        add_counts(page, rest, f"{title}, not pictured")


def add_counts(page: Page, images: pd.DataFrame, title: str) -> None:
    titles = {"image": "Image", "truths": "Labelled", "predicted": "Counted", "true_grade": "True grade"}
    titles |= {"grade": "Grade"}
    page.table(images[list(titles)].rename(columns=titles), title=title)
