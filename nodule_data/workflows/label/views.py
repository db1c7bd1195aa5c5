"""Several looks at one photograph, flipped and zoomed. What they agree on needs fewer edits than any one of them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.scratches import are_two_scratches, is_thin
from nodule_data.evaluation.overlap import iou_matrix
from nodule_data.inference.boxes import Detections, concatenate
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Size
from nodule_data.inference.predictor import Predictor

_FAINTEST = 0.08  # score
_SAME_IOU = 0.5  # between the boxes that the views give one defect
_RIVAL_IOU = 0.3  # stricter than for scoring, where a faint second box is free. Here somebody has to delete it


class View(NamedTuple):
    zoom: float = 1
    flip_x: bool = False
    flip_y: bool = False

    def card(self, card: ModelCard) -> ModelCard:
        if card.scale:
            return replace(card, scale=card.scale * self.zoom, picture_check=None)
        return replace(card, size=round(card.size * self.zoom), picture_check=None)


ONE_VIEW = (View(),)
ALL_VIEWS = (View(), View(1, True, True), View(3 / 4, flip_x=True), View(4 / 3, flip_y=True))


def detect_in_views(predictor: Predictor, pixels: np.ndarray, size: Size, views: Sequence[View]) -> Detections:
    """`size` is the original's, if `pixels` were decoded smaller."""
    return _agreed([_detect(predictor, pixels, size, view) for view in views])


def _detect(predictor: Predictor, pixels: np.ndarray, size: Size, view: View) -> Detections:
    flipped = np.ascontiguousarray(pixels[:: -1 if view.flip_y else 1, :: -1 if view.flip_x else 1])
    found = dataclasses.replace(predictor, card=view.card(predictor.card)).detect(flipped, size, _FAINTEST)

    def flipped_back(points: np.ndarray) -> np.ndarray:
        return np.where((view.flip_x, view.flip_y), np.array(size, np.float32) - points, points)

    xyxy = np.sort(flipped_back(found.xyxy.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)
    outlines = found.outlines and tuple(tuple(map(flipped_back, outline)) for outline in found.outlines)
    return Detections(xyxy, found.scores, found.labels, outlines)


def _agreed(views: Sequence[Detections]) -> Detections:
    """Each defect has its mean box, and its mean score over all views. Its outline is that of the surest view."""
    xyxy, scores, labels = concatenate(list(views))
    outlines = tuple(outline for view in views for outline in view.outlines or ())
    seen = Detections(xyxy, scores, labels, outlines or None)
    if not len(scores):
        return seen
    same_class = _overlaps(seen) * (labels[:, None] == labels)
    defects = seen.take(leaders := _strongest_of_each(scores, same_class > _SAME_IOU))
    defect_of = same_class[:, leaders].argmax(axis=1)
    view_of = np.repeat(np.arange(len(views)), [len(view.scores) for view in views])

    score_by_view = np.zeros((len(defects.scores), len(views)), np.float32)
    np.maximum.at(score_by_view, (defect_of, view_of), scores)
    corner_sums = np.zeros_like(defects.xyxy)
    np.add.at(corner_sums, defect_of, xyxy * scores[:, None])
    mean_xyxy = corner_sums / np.bincount(defect_of, scores)[:, None]
    agreed = dataclasses.replace(defects, xyxy=mean_xyxy, scores=score_by_view.mean(axis=1))
    return agreed.take(_strongest_of_each(agreed.scores, _overlaps(agreed) > _RIVAL_IOU))


def _overlaps(found: Detections) -> np.ndarray:
    """The IoU of each pair of boxes, or 0 for two scratches that only share a box."""
    iou, outlines = iou_matrix(found.xyxy, found.xyxy), found.outlines or ()
    thin = np.flatnonzero([is_thin(outline) for outline in outlines])
    for a, b in thin[np.argwhere(np.triu(iou[np.ix_(thin, thin)] > _RIVAL_IOU, 1))]:
        if are_two_scratches(outlines[a], outlines[b]):
            iou[a, b] = iou[b, a] = 0
    return iou


def _strongest_of_each(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The rows that no stronger row which is kept is a rival of, strongest first."""
    kept, beaten = [], np.zeros(len(scores), bool)
    for row in np.argsort(-scores, kind="stable"):
        if not beaten[row]:
            kept.append(row)
            beaten |= rivals[row]
    return np.array(kept)
