"""Whatever was drawn for a defect, as pixels or as one polygon: for the formats that hold only these."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from hotcoco import mask as rle_codec

from nodule_data.dataset.geometry import MIN_THICKNESS, THIN_KINDS, circle_outline, clip, polygon_area, shape_bounds
from nodule_data.dataset.masks import paste
from nodule_data.dataset.model import XYXY, Box, Point, Shape

Ring = tuple[Point, ...]


def _rectangle(xyxy: XYXY) -> Ring:
    x0, y0, x1, y1 = xyxy
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def _rings(shape: Shape, width: int, height: int) -> list[Ring]:
    """The outlines, within the image, of a shape that is not a mask. Lines and points get a thickness."""
    whole = shape_bounds(shape)
    visible, points = clip(whole, width, height), shape.points
    if shape.kind in ("rectangle", "mask"):
        return [_rectangle(visible)]
    points = tuple(circle_outline(shape)) if shape.kind == "circle" else points
    is_thin = shape.kind in THIN_KINDS or len(set(points)) < 3 or not polygon_area(points)
    if visible == whole and not is_thin:
        return [points]
    import shapely

    if is_thin:
        path = shapely.MultiPoint(points) if "point" in shape.kind or len(points) < 2 else shapely.LineString(points)
        covered = path.buffer(MIN_THICKNESS / 2, quad_segs=2)
    else:
        covered = shapely.make_valid(shapely.Polygon(points))
    parts = shapely.get_parts(covered.intersection(shapely.box(*visible)))
    return [tuple(part.exterior.coords[:-1]) for part in parts if isinstance(part, shapely.Polygon) and part.area]


def filled(box: Box, width: int, height: int) -> tuple[tuple[slice, slice], np.ndarray]:
    """A window of the image, and which of its pixels the defect covers: as in COCO, and at least one."""
    extents = np.array([box.xyxy, *map(shape_bounds, box.shapes)]).clip(0, (width, height) * 2)
    x0, y0 = map(math.floor, extents[:, :2].min(axis=0))
    x1, y1 = map(math.ceil, extents[:, 2:].max(axis=0))
    inside = np.zeros((y1 - y0, x1 - x0), bool)
    for shape in box.shapes or (Shape("rectangle", (box.xyxy[:2], box.xyxy[2:])),):
        if shape.mask:
            paste(inside, shape, x0, y0)
            continue
        for ring in _rings(shape, width, height):
            flat = [value for x, y in ring for value in (x - x0, y - y0)]
            inside |= rle_codec.decode(rle_codec.frPyObjects([flat], y1 - y0, x1 - x0)[0]).astype(bool)
    if not inside.any():
        inside[(y1 - y0) // 2, (x1 - x0) // 2] = True
    return (slice(y0, y1), slice(x0, x1)), inside


def _traced(window: tuple[slice, slice], inside: np.ndarray) -> Iterator[Ring]:
    """Outlines and holes along the edges of the pixels. OpenCV goes through their centres, so it gets them doubled."""
    doubled = inside.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    for contour in cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (contour[:, 0] + 1) // 2 + (window[1].start, window[0].start)
        points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
        yield tuple((x, y) for x, y in points.astype(float).tolist())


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
        rings = _rings(box.shapes[0], width, height) if box.shapes else []
    return _joined(rings) if rings else _rectangle(box.xyxy)
