"""Whatever was drawn for a defect, as the pixels that it covers."""

import math

import numpy as np
from hotcoco import mask as rle_codec

from nodule_data.dataset.geometry import (
    MIN_THICKNESS,
    THIN_KINDS,
    bounds,
    circle_outline,
    clip,
    polygon_area,
    rectangle_ring,
    shape_bounds,
)
from nodule_data.dataset.masks import paste
from nodule_data.dataset.model import Box, Point, Shape

Ring = tuple[Point, ...]


def shape_rings(shape: Shape, width: int, height: int) -> list[Ring]:
    """The outlines, within the image, of a shape that is not a mask. Lines and points get a thickness."""
    whole = shape_bounds(shape)
    visible, points = clip(whole, width, height), shape.points
    if shape.kind in ("rectangle", "mask"):
        return [rectangle_ring(visible)]
    points = tuple(circle_outline(shape)) if shape.kind == "circle" else points
    is_area = shape.kind not in THIN_KINDS and len(set(points)) > 2
    if visible == whole and is_area and polygon_area(points):
        return [points]
    import shapely

    covered = shapely.make_valid(shapely.Polygon(points if is_area else None))
    if not covered.area:
        path = shapely.MultiPoint(points) if "point" in shape.kind or len(points) < 2 else shapely.LineString(points)
        # The box goes round a line's points, so it may cut the ends, but it must not cut the thickness.
        ends = path.buffer(MIN_THICKNESS / 2, quad_segs=2).intersection(shapely.box(*whole))
        covered = ends.union(path.buffer(MIN_THICKNESS / 2, quad_segs=2, cap_style="flat")).simplify(1e-6)
    parts = shapely.get_parts(covered.intersection(shapely.box(0, 0, width, height)))
    return [tuple(part.exterior.coords[:-1]) for part in parts if isinstance(part, shapely.Polygon) and part.area]


def filled(box: Box, width: int, height: int) -> tuple[tuple[slice, slice], np.ndarray]:
    """A window of the image, and which of its pixels the defect covers: as in COCO, and at least one."""
    shapes = box.shapes or (Shape("rectangle", (box.xyxy[:2], box.xyxy[2:])),)
    rings = [ring for shape in shapes if not shape.mask for ring in shape_rings(shape, width, height)]
    extents = np.array([box.xyxy, *map(shape_bounds, shapes), *map(bounds, rings)]).clip(0, (width, height) * 2)
    x0, y0 = map(math.floor, extents[:, :2].min(axis=0))
    x1, y1 = map(math.ceil, extents[:, 2:].max(axis=0))
    inside = np.zeros((y1 - y0, x1 - x0), bool)
    for shape in shapes:
        if shape.mask:
            paste(inside, shape, x0, y0)
    for ring in rings:
        flat = [value for x, y in ring for value in (x - x0, y - y0)]
        inside |= rle_codec.decode(rle_codec.frPyObjects([flat], y1 - y0, x1 - x0)[0]).astype(bool)
    if not inside.any():
        inside[(y1 - y0) // 2, (x1 - x0) // 2] = True
    return (slice(y0, y1), slice(x0, x1)), inside
