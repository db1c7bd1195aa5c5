"""A predicted outline as one polygon, with few enough points to correct by hand."""

from collections.abc import Sequence

import cv2
import numpy as np

from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import XYXY, Box, Point, Shape
from nodule_data.dataset.outlines import Outline

MAX_POINTS = 24
_FINEST_PX = 0.4
_OF_THICKNESS = 0.1  # how far an edge may move, as a share of the area divided by the perimeter
_SPECK = 0.1  # a part with less than this share of the largest one's area is left out
_BRIDGE_PX = 2.0


def few_points(ring: np.ndarray) -> np.ndarray:
    """A thin shape may move less than a round one, so that a scratch keeps its width."""
    tolerance = max(_FINEST_PX, _OF_THICKNESS * cv2.contourArea(ring) / max(cv2.arcLength(ring, True), 1))
    while len(simple := cv2.approxPolyDP(ring, tolerance, True)[:, 0]) > MAX_POINTS:
        tolerance *= 1.2
    return simple if len(simple) > 2 else ring[:: -(-len(ring) // MAX_POINTS)]


def editable_polygon(outline: Outline) -> tuple[Point, ...]:
    """Empty if the outline has no area."""
    areas = [cv2.contourArea(ring) for ring in outline]
    parts = [ring for ring, area in zip(outline, areas, strict=True) if area > _SPECK * max(areas)]
    if not parts:
        return ()
    ring = few_points(parts[0] if len(parts) == 1 else _bridged(parts))
    return tuple((x, y) for x, y in ring.astype(float).round(2).tolist())


def _bridged(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One ring round all parts, which narrow strips join. Each part would otherwise have to be accepted by itself."""
    import shapely

    whole, *others = (shapely.Polygon(ring).buffer(0.01, join_style="bevel") for ring in parts)
    while others:
        nearest = others.pop(int(np.argmin(shapely.distance(whole, others))))
        strip = shapely.shortest_line(whole, nearest).buffer(_BRIDGE_PX / 2, quad_segs=1)
        whole = shapely.union_all([whole, strip, nearest])
    largest = max(shapely.get_parts(whole), key=shapely.area)
    return np.array(largest.exterior.coords[:-1], np.float32)


def as_label(label: str, xyxy: XYXY, polygon: tuple[Point, ...]) -> Box:
    """With a polygon, the box is the one round it: Labelme and YOLO store no other."""
    return Box(label, bounds(polygon), shapes=(Shape("polygon", polygon),)) if polygon else Box(label, xyxy)
