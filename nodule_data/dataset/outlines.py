"""Which labels have an outline, and the outline of a predicted defect with its measures."""

import cv2
import numpy as np

from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import Box, Shape

# As a COCO segmentation: a polygon (points x 2, float32 pixels) for each separate part, the largest first. No holes.
Outline = tuple[np.ndarray, ...]

_PLACE_ONLY = frozenset({"rectangle", "point", "points"})


def has_outline(box: Box) -> bool:
    """Whether the label tells the defect's shape, and not only its place. `rasters.filled` gives its pixels."""
    return bool(box.shapes) and not any(map(_tells_only_place, box.shapes))


def _tells_only_place(shape: Shape) -> bool:
    """Many tools save a plain box as a polygon of its four corners."""
    if shape.kind not in ("polygon", "oriented_rectangle"):
        return shape.kind in _PLACE_ONLY
    x0, y0, x1, y1 = bounds(shape.points)
    return set(shape.points) == {(x0, y0), (x1, y0), (x1, y1), (x0, y1)}


def outline_area(outline: Outline) -> float:
    return sum(cv2.contourArea(ring) for ring in outline)


def outline_length(outline: Outline) -> float:
    """The largest distance between two of its points, as a caliper would measure it."""
    hull = cv2.convexHull(np.concatenate(outline))
    return float(np.sqrt(np.square(hull - hull[:, 0]).sum(axis=2).max()))
