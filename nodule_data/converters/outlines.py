"""Whatever was drawn for a defect, as polygons: for the formats and the views that hold only these."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from nodule_data.dataset.geometry import rectangle_ring
from nodule_data.dataset.model import Box
from nodule_data.dataset.outlines import Outline, has_outline
from nodule_data.dataset.rasters import Ring, filled, shape_rings


def _traced(window: tuple[slice, slice], inside: np.ndarray, mode: int = cv2.RETR_LIST) -> Iterator[Ring]:
    """Outlines and holes along the edges of the pixels. OpenCV goes through their centres, so it gets them doubled."""
    doubled = inside.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    for contour in cv2.findContours(doubled, mode, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (contour[:, 0] + 1) // 2 + (window[1].start, window[0].start)
        points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
        yield tuple((x, y) for x, y in points.astype(float).tolist())


def traced_outline(window: tuple[slice, slice], inside: np.ndarray) -> Outline:
    """Round the pixels that are set in a window of the image."""
    rings = (np.array(ring, np.float32) for ring in _traced(window, inside, cv2.RETR_EXTERNAL))
    return tuple(sorted(rings, key=cv2.contourArea, reverse=True))


def label_outline(box: Box, width: int, height: int) -> Outline:
    """Within an image of that size. It has no parts if the label is only a box."""
    if not has_outline(box):
        return ()
    if any(shape.mask for shape in box.shapes):
        return traced_outline(*filled(box, width, height))
    rings = (ring for shape in box.shapes for ring in shape_rings(shape, width, height))
    return tuple(np.array(ring, np.float32) for ring in rings)


def _joined(rings: Sequence[Ring]) -> Ring:
    """One path through all rings, by bridges that it walks both ways, and that so have no area."""
    path = np.array(rings[0])
    for ring in map(np.array, rings[1:]):
        at = int(((path - ring.mean(axis=0)) ** 2).sum(axis=1).argmin())
        ring = np.roll(ring, -int(((ring - path[at]) ** 2).sum(axis=1).argmin()), axis=0)
        path = np.concatenate([path[: at + 1], ring, ring[:1], path[at:]])
    return tuple((x, y) for x, y in path.tolist())


def one_polygon(box: Box, width: int, height: int) -> Ring:
    if len(box.shapes) > 1 or (box.shapes and box.shapes[0].mask):
        rings = list(_traced(*filled(box, width, height)))
    else:
        rings = shape_rings(box.shapes[0], width, height) if box.shapes else []
    return _joined(rings) if rings else rectangle_ring(box.xyxy)
