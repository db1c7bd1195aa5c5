"""Finds plates in a frame by how it differs from the empty belt. All of it works on small thumbnails."""

import cv2
import numpy as np

from nodule_data.inference.inputs import Window, resize

CELLS = 96  # along each side of a thumbnail

_DETAIL = 3  # the channel after red, green and blue
_NEAR = np.ones((13, 13), np.uint8)  # the belt's pattern moves and the camera shakes: a cell may look like any near it
_MARGIN, _MARGIN_SHARE = 10, 0.12  # in grey levels, and of the belt's own value
_LINE_SHARE = 0.06  # of a row or column of cells: fewer that differ are specks
_DRIFT = 0.02  # how fast the belt's look follows the light, a frame
_BAND = CELLS // 10
_PLAINER, _LEAST_DETAIL = 0.5, 4
_PIECE_SHARE, _PIECE_GAP = 0.25, 0.2  # of its plate's area, and of the view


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
        return _with_pieces_joined(boxes)

    def may_be_a_plate(self, look: np.ndarray) -> bool:
        """Whether a band across the view has become far plainer.

        That is the belt after a plate, or a plain plate on a patterned belt. Nothing in the pictures tells which.
        """
        for axis in (0, 1):
            before, now = (
                np.convolve(np.median(each[..., _DETAIL], axis), np.ones(_BAND) / _BAND, "valid")
                for each in (self.look, look)
            )
            if ((before >= _LEAST_DETAIL) & (now < _PLAINER * before)).any():
                return True
        return False


def area(box: Window) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _with_pieces_joined(boxes: list[Window]) -> list[Window]:
    """A plate falls into pieces where a part of it looks like the belt."""
    plates: list[Window] = []
    for box in sorted(boxes, key=area, reverse=True):
        for place, plate in enumerate(plates):
            if _is_piece(box, plate):
                (left, top), (right, bottom) = map(min, box[:2], plate[:2]), map(max, box[2:], plate[2:])
                plates[place] = left, top, right, bottom
                break
        else:
            plates.append(box)
    return plates


def _is_piece(box: Window, plate: Window) -> bool:
    """A small box at an edge of the view, where the plate is not, is the next plate coming in."""
    gap = max(box[0] - plate[2], plate[0] - box[2], box[1] - plate[3], plate[1] - box[3])
    cut_off = any(side in (0, 1) and side != other for side, other in zip(box, plate, strict=True))
    return area(box) < _PIECE_SHARE * area(plate) and gap < _PIECE_GAP and not cut_off


def _runs(filled: np.ndarray) -> list[tuple[int, int]]:
    """Where each run of filled lines starts and ends. A single empty line does not end one."""
    lines = np.flatnonzero(filled)
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 2) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run) > 1]
