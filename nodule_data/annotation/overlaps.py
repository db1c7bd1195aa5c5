"""When two people's boxes are round one defect."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nodule_data.dataset.model import XYXY
from nodule_data.evaluation.overlap import iou_matrix

SAME_DEFECT = 0.5  # IoU
TOUCHING = 0.1


class Placed(Protocol):
    @property
    def xyxy(self) -> XYXY: ...


def overlaps(rows: Sequence[Placed], columns: Sequence[Placed]) -> np.ndarray:
    """The IoU of each pair."""
    return iou_matrix(*(np.array([box.xyxy for box in boxes], float).reshape(-1, 4) for boxes in (rows, columns)))
