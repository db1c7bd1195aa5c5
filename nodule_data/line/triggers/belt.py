"""Finds plates in a frame by how it differs from the empty belt. All of it works on small thumbnails."""

from collections.abc import Callable

import cv2
import numpy as np

from nodule_data.inference.inputs import resize
from nodule_data.line.frame import Window

CELLS = 96  # along each side of a thumbnail

_DETAIL = 3  # the channel after red, green and blue
_NEAR = np.ones((13, 13), np.uint8)  # the belt's pattern moves and the camera shakes: a cell may look like any near it
_MARGIN, _MARGIN_SHARE = 10, 0.12  # in grey levels, and of the belt's own value
_LINE_SHARE = 0.06  # of a row or column of cells: fewer that differ are specks
_DRIFT = 0.02  # how fast the belt's look follows the light, a frame
_BAND = CELLS // 10
_PLAINER, _LEAST_DETAIL = 0.5, 4


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Each cell's colour, and how much detail it has."""
    small = resize(pixels, (2 * CELLS, 2 * CELLS))
    detail = cv2.morphologyEx(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return resize(np.dstack([small, detail]), (CELLS, CELLS)).astype(np.float32)


def detail(look: np.ndarray, box: Window) -> float:
    left, top, right, bottom = (round(side * CELLS) for side in box)
    return float(np.median(look[top:bottom, left:right, _DETAIL]))


class Belt:
    def __init__(self, look: np.ndarray) -> None:
        self.look = look.copy()

    def plates(self, look: np.ndarray) -> list[Window]:
        """The boxes of all that is not belt. Plates are told apart by a strip of belt between them."""
        low, high = cv2.erode(self.look, _NEAR), cv2.dilate(self.look, _NEAR)
        beyond = np.maximum(low - look, look - high) > _MARGIN + _MARGIN_SHARE * self.look
        differs = beyond[..., 0] | beyond[..., 1] | beyond[..., 2] | beyond[..., _DETAIL]
        boxes = []
        for left, right in _runs(differs.mean(0) > _LINE_SHARE):
            rows = _runs(differs[:, left:right].mean(1) > _LINE_SHARE)
            boxes += [(left / CELLS, top / CELLS, right / CELLS, bottom / CELLS) for top, bottom in rows]
        if not boxes:
            self.look += _DRIFT * (look - self.look)
        return boxes

    def uncovered(self, look: np.ndarray, has_defects: Callable[[], bool]) -> "Belt | None":
        """The real belt, if this one was a plate: a band across the view has become far plainer.

        A plain plate on a patterned belt does that too. So this one must also have defects, or show some such belt.
        """
        for axis in (0, 1):
            before, now = (
                np.convolve(np.median(each[..., _DETAIL], axis), np.ones(_BAND) / _BAND, "valid")
                for each in (self.look, look)
            )
            start = int(np.argmin(now / np.maximum(before, _LEAST_DETAIL) + (before < _LEAST_DETAIL)))
            if before[start] >= _LEAST_DETAIL and now[start] < _PLAINER * before[start]:
                band = look.take(range(start, start + _BAND), 1 - axis)
                belt = Belt(np.repeat(np.median(band, 1 - axis, keepdims=True), CELLS, 1 - axis))
                covered = sum(box[axis + 2] - box[axis] for box in belt.plates(self.look))
                if covered < 1 - _BAND / CELLS or has_defects():
                    return belt
        return None


def _runs(filled: np.ndarray) -> list[tuple[int, int]]:
    """Where each run of filled lines starts and ends. A single empty line does not end one."""
    lines = np.flatnonzero(filled)
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 2) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run) > 1]
