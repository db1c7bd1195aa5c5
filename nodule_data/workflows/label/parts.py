"""A part of the first photograph. On a dense plate, it is enough for a first model and takes a minute to label."""

from collections.abc import Sequence

import cv2
import numpy as np

from nodule_data.annotation.overlaps import SAME_DEFECT, overlaps
from nodule_data.dataset.geometry import area, transform_box
from nodule_data.dataset.model import IGNORED, XYXY, Box, Intensity, Sample, Transform
from nodule_data.dataset.pixels import load_image

DENSE = 8  # boxes. A part with fewer says that plates are not dense, and is not learned from
_SHARE = 0.3  # of each side
_LEAST_SIDE = 480  # a smaller photograph is labelled whole
_SEARCH_SIDE = 256
_EDGE_PX = 2


def busiest_part(sample: Sample, intensity: Intensity | None) -> Transform | None:
    """The window with the most fine detail."""
    if max(sample.width, sample.height) < _LEAST_SIDE:
        return None
    grey = load_image(sample, intensity, _SEARCH_SIDE, grey=True)
    grey = cv2.resize(grey, (_SEARCH_SIDE, _SEARCH_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    spots = abs(cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 4))
    side = int(_SHARE * _SEARCH_SIDE)
    sums = cv2.blur(spots, (side, side), anchor=(0, 0))[: _SEARCH_SIDE - side, : _SEARCH_SIDE - side]
    y, x = (int(place) / _SEARCH_SIDE for place in np.unravel_index(sums.argmax(), sums.shape))
    width, height = sample.width, sample.height
    return Transform(int(x * width), int(y * height), max(int(_SHARE * width), 1), max(int(_SHARE * height), 1))


def on_photograph(boxes: Sequence[Box], part: Transform, photograph: Sample) -> list[Box]:
    back = Transform(-part.x, -part.y, photograph.width, photograph.height)
    return [transform_box(box, back) for box in boxes]


def surroundings(part: Transform, photograph: Sample) -> list[Box]:
    """Ignored regions that cover all but the part."""
    x0, y0, x1, y1 = part.x, part.y, part.x + part.width, part.y + part.height
    width, height = photograph.width, photograph.height
    strips = (0, 0, width, y0), (0, y1, width, height), (0, y0, x0, y1), (x1, y0, width, y1)
    return [Box(IGNORED, strip, crowd=True) for strip in strips if area(strip)]


def joined(drawn: Sequence[Box], suggested: Sequence[Box], part: Transform) -> tuple[list[Box], list[Box]]:
    """For the whole photograph: the person's boxes that the part did not cut, and the suggestions outside it."""

    def inside(xyxy: XYXY) -> bool:
        x0, y0, x1, y1 = xyxy
        return min(x0 - part.x, y0 - part.y, part.x + part.width - x1, part.y + part.height - y1) > _EDGE_PX

    whole = [box for box in drawn if inside(box.xyxy)]
    pairs = zip(suggested, overlaps(suggested, whole), strict=True)
    return whole, [box for box, ious in pairs if not inside(box.xyxy) and ious.max(initial=0) < SAME_DEFECT]
