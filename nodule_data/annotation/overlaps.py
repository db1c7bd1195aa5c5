"""When two boxes are round one defect."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nodule_data.dataset.model import XYXY
from nodule_data.evaluation.overlap import iou_matrix

SAME_DEFECT = 0.5  # IoU
TOUCHING = 0.1
_NESTED = 0.75  # the share of the smaller box that the other covers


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


def versions(box: Placed, others: Sequence[Placed]) -> list[int]:
    """Which of `others` may be the same box, moved a little or resized. The most alike comes first."""
    (overlap,), (inside,) = overlaps([box], others), nested([box], others)
    return sorted(np.flatnonzero((overlap > SAME_DEFECT) | inside).tolist(), key=lambda place: -overlap[place])
