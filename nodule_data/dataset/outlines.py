"""Which labels have an outline, and the outline of a predicted defect with its measures."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nodule_data.dataset.geometry import bounds, rectangle_ring
from nodule_data.dataset.model import Box, Shape

# As a COCO segmentation: a polygon (points x 2, float32 pixels) for each separate part, the largest first. No holes.
Outline = tuple[np.ndarray, ...]

_PLACE_ONLY = frozenset({"rectangle", "point", "points"})


def has_outline(box: Box) -> bool:
    """Whether the label tells the defect's shape, and not only its place. `rasters.filled` gives its pixels."""
    return bool(box.shapes) and not any(map(_tells_only_place, box.shapes))


def _tells_only_place(shape: Shape) -> bool:
    """Many tools save a plain box as a polygon of its four corners. If its sides cross, it is not that box."""
    if shape.kind not in ("polygon", "oriented_rectangle"):
        return shape.kind in _PLACE_ONLY
    upright = all(a[0] == b[0] or a[1] == b[1] for a, b in pairwise(shape.points + shape.points[:1]))
    return upright and set(shape.points) == set(rectangle_ring(bounds(shape.points)))


def outline_area(outline: Outline) -> float:
    import cv2  # here, so that `evaluate` starts without it

    return sum(cv2.contourArea(ring) for ring in outline)


def outline_length(outline: Outline) -> float:
    """The largest distance between two of its points, as a caliper would measure it."""
    import cv2

    hull = cv2.convexHull(np.concatenate(outline))
    return float(np.sqrt(np.square(hull - hull[:, 0]).sum(axis=2).max()))


def defect_lengths(xyxy: np.ndarray, outlines: Sequence[Outline] | None) -> np.ndarray:
    """In pixels: the largest distance between two points of the outline. Without one, the box's longer side."""
    lengths = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1).astype(float)
    for row, outline in enumerate(outlines or ()):
        if outline:
            lengths[row] = outline_length(outline)
    return lengths


def defect_areas(xyxy: np.ndarray, outlines: Sequence[Outline] | None) -> np.ndarray:
    """In square pixels: inside the outline. Without one, the whole box."""
    areas = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1, dtype=float)
    for row, outline in enumerate(outlines or ()):
        if outline:
            areas[row] = outline_area(outline)
    return areas
