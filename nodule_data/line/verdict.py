"""From the predictions for a plate's faces to its grade."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nodule_data.inference.boxes import Detections
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Prediction
from nodule_data.line.line_file import CameraSetup
from nodule_data.line.plate import ERROR, Thresholds
from nodule_data.line.rules import Specification
from nodule_data.line.view import Measured, View, view_of

DOUBT_MARGIN = 0.25  # of a threshold, or of the room above it, whichever is less
DOUBT_SHARE = 0.25  # a plate is doubtful if its grade, or this share of its count, lies within that margin

_UNFAMILIAR = "a region is unlike anything that the model has learned from"


class Sight(NamedTuple):
    """One face as the model saw it. The prediction must reach down to `weakest_score`."""

    prediction: Prediction
    view: View


class Verdict(NamedTuple):
    """The plate's grade and counts, with the boxes on one of its faces."""

    grade: str
    measured: Measured
    unfamiliar: np.ndarray  # corners of the regions that are unlike anything that the model has learned from
    counts: dict[str, int]
    doubtful: bool = False
    reason: str | None = None
    error: str | None = None

    @property
    def defects(self) -> Detections:
        return self.measured.found

    @property
    def total(self) -> int | None:
        return None if self.error else sum(self.counts.values())


def judge(prediction: Prediction, thresholds: Thresholds) -> Verdict:
    """One whole picture, by the model's own limits."""
    card = prediction.card
    sight = Sight(prediction, view_of(CameraSetup(), (1, 1)))  # no limit on counts depends on the size
    return judge_plate([sight], thresholds, Specification(card.classes, card.grades))[0]


def judge_plate(sights: Sequence[Sight], thresholds: Thresholds, specification: Specification) -> list[Verdict]:
    """The verdict, once for each face."""
    card = sights[0].prediction.card
    weakest = weakest_score(card, thresholds.conf)
    candidates = [view.measure(prediction.select(weakest, thresholds.iou)) for prediction, view in sights]

    def reaching(scores: np.ndarray) -> list[Measured]:
        return [face.take(face.found.scores >= scores.astype(np.float32)[face.found.labels]) for face in candidates]

    faults = [view.fault or prediction.unfit for prediction, view in sights]
    if error := next(filter(None, faults), None) or specification.fault([sight.view for sight in sights]):
        return [Verdict(ERROR, face.take(np.empty(0, int)), np.empty((0, 4)), {}, error=error) for face in candidates]
    faces = reaching(np.array(card.thresholds(thresholds.conf)))
    grade, reason = specification.grade(faces)
    unfamiliar = [prediction.unfamiliar[view.holds(prediction.unfamiliar)] for prediction, view in sights]
    if doubtful := any(map(len, unfamiliar)):  # it may be a kind of defect that the model does not know
        grade, reason = ("Neutral", _UNFAMILIAR) if grade == "Good" else (grade, f"{reason} Also, {_UNFAMILIAR}")
    else:
        doubtful = _is_close_call(*map(reaching, _doubt_band(card, thresholds.conf)), specification=specification)
    counts = specification.counts(faces)
    return [Verdict(grade, *face, counts, doubtful, reason) for face in zip(faces, unfamiliar, strict=True)]


def weakest_score(card: ModelCard, conf: float | None) -> float:
    """The least score that can bear on a verdict."""
    return float(_doubt_band(card, conf)[0].min())


def _doubt_band(card: ModelCard, conf: float | None) -> tuple[np.ndarray, np.ndarray]:
    thresholds = np.array(card.thresholds(conf))
    margins = DOUBT_MARGIN * np.minimum(thresholds, 1 - thresholds)
    return thresholds - margins, thresholds + margins


def _is_close_call(lenient: list[Measured], strict: list[Measured], *, specification: Specification) -> bool:
    most, least = (sum(len(face.lengths) for face in faces) for faces in (lenient, strict))
    if most == least:
        return False
    return most - least > DOUBT_SHARE * most or specification.grade(lenient)[0] != specification.grade(strict)[0]
