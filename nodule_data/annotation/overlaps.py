"""When two boxes are round one defect."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nodule_data.dataset.model import XYXY, Box
from nodule_data.dataset.outlines import Outline, has_outline
from nodule_data.evaluation.overlap import iou_matrix

SAME_DEFECT = 0.5  # IoU
TOUCHING = 0.1
_NESTED = 0.75  # the share of the smaller box that the other covers
_ANY_SIZE = 2**20  # of an image that cuts no outline


class Placed(Protocol):
    @property
    def xyxy(self) -> XYXY: ...


def _edges(boxes: Sequence[Placed]) -> np.ndarray:
    return np.array([box.xyxy for box in boxes], float).reshape(-1, 4)


def overlaps(rows: Sequence[Placed], columns: Sequence[Placed]) -> np.ndarray:
    """The IoU of each pair."""
    return iou_matrix(_edges(rows), _edges(columns))


def nested(rows: Sequence[Placed], columns: Sequence[Placed]) -> np.ndarray:
    """For each pair, whether one lies mostly inside the other."""
    a, b = _edges(rows)[:, None], _edges(columns)[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    areas = [(edges[..., 2:] - edges[..., :2]).prod(-1) for edges in (a, b)]
    return shared > _NESTED * np.minimum(*areas)


def two_scratches(rows: Sequence[Box], columns: Sequence[Box]) -> np.ndarray:
    """For each pair, whether their outlines show two scratches that only share a box."""
    from nodule_data.dataset.scratches import are_two_scratches

    apart = np.zeros((len(rows), len(columns)), bool)
    for row, column in np.argwhere((overlaps(rows, columns) > TOUCHING) | nested(rows, columns)):
        if has_outline(rows[row]) and has_outline(columns[column]):
            apart[row, column] = are_two_scratches(_outline(rows[row]), _outline(columns[column]))
    return apart


def _outline(box: Box) -> Outline:
    from nodule_data.converters.outlines import label_outline

    return label_outline(box, _ANY_SIZE, _ANY_SIZE)


def versions(box: Placed, others: Sequence[Placed]) -> list[int]:
    """Which of `others` may be the same box, moved a little or resized. The most alike comes first."""
    (overlap,), (inside,) = overlaps([box], others), nested([box], others)
    return sorted(np.flatnonzero((overlap > SAME_DEFECT) | inside).tolist(), key=lambda place: -overlap[place])
