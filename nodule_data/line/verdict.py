"""The rules that turn a prediction into a grade."""

from typing import NamedTuple

import numpy as np

from nodule_data.inference.boxes import Detections
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Prediction
from nodule_data.line.plate import ERROR, Thresholds

DOUBT_MARGIN = 0.25  # of a threshold, or of the room above it, whichever is less
DOUBT_SHARE = 0.25  # a plate is doubtful if its grade, or this share of its count, lies within that margin


class Verdict(NamedTuple):
    grade: str
    defects: Detections
    unfamiliar: np.ndarray  # corners of the regions that are unlike anything that the model has learned from
    counts: dict[str, int]
    doubtful: bool = False
    reason: str | None = None
    error: str | None = None

    @property
    def total(self) -> int | None:
        return None if self.error else sum(self.counts.values())


def judge(prediction: Prediction, thresholds: Thresholds) -> Verdict:
    """The prediction must reach down to `weakest_score`."""
    card, defects, unfamiliar = prediction.card, prediction.select(*thresholds), prediction.unfamiliar
    if prediction.unfit:
        return Verdict(ERROR, defects.take(np.empty(0, int)), unfamiliar[:0], {}, error=prediction.unfit)
    counts = _count_classes(card, defects.labels)
    grade = card.grades.grade(counts)
    if len(unfamiliar):  # it may be a kind of defect that the model does not know
        reason = "a region is unlike anything that the model has learned from"
        return Verdict("Neutral" if grade == "Good" else grade, defects, unfamiliar, counts, True, reason)
    return Verdict(grade, defects, unfamiliar, counts, _is_close_call(prediction, thresholds))


def weakest_score(card: ModelCard, conf: float | None) -> float:
    """The least score that can bear on a verdict."""
    return float(_doubt_band(card, conf)[0].min())


def _count_classes(card: ModelCard, labels: np.ndarray) -> dict[str, int]:
    return dict(zip(card.classes, np.bincount(labels, minlength=len(card.classes)).tolist(), strict=True))


def _doubt_band(card: ModelCard, conf: float | None) -> tuple[np.ndarray, np.ndarray]:
    thresholds = np.array(card.thresholds(conf))
    margins = DOUBT_MARGIN * np.minimum(thresholds, 1 - thresholds)
    return thresholds - margins, thresholds + margins


def _is_close_call(prediction: Prediction, thresholds: Thresholds) -> bool:
    card = prediction.card
    found = prediction.select(weakest_score(card, thresholds.conf), thresholds.iou)
    most, least = (found.labels[found.scores >= edge[found.labels]] for edge in _doubt_band(card, thresholds.conf))
    grades = {card.grades.grade(_count_classes(card, labels)) for labels in (most, least)}
    return len(grades) > 1 or len(most) - len(least) > DOUBT_SHARE * len(most)
