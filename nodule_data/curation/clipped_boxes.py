"""The part of a defect that lies in a window."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec.structs import replace

from nodule_data.dataset.geometry import (
    area,
    circle_outline,
    clip,
    corners,
    polygon_area,
    shape_bounds,
    transform_box,
    union,
)
from nodule_data.dataset.model import XYXY, Box, Point, Shape, Transform

_SKIN = 1e-3  # pixels


def cut_box(box: Box, window: Transform) -> Box | None:
    """The visible part in the window's frame, or None. It follows the outline: a diagonal scratch stays tight."""
    moved = transform_box(box, window)
    visible = clip(moved.xyxy, window.width, window.height)
    if not area(visible):
        return None
    if visible == moved.xyxy or not box.shapes:
        return replace(moved, xyxy=visible)
    shapes = tuple(piece for shape in moved.shapes for piece in _cut_shape(shape, window.width, window.height))
    if not shapes:
        return None
    visible = clip(union(map(shape_bounds, shapes)), window.width, window.height)
    return replace(moved, xyxy=visible, shapes=shapes) if area(visible) else None


def _cut_shape(shape: Shape, width: int, height: int) -> Iterator[Shape]:
    extent = shape_bounds(shape)
    visible = clip(extent, width, height)
    if visible == extent:
        yield shape
    elif not area(visible):
        return
    elif shape.mask is not None:
        yield from _cut_mask(shape, visible)
    elif shape.kind == "rectangle":
        yield replace(shape, points=corners(visible))
    elif shape.kind in ("point", "points"):
        if points := tuple((x, y) for x, y in shape.points if 0 <= x <= width and 0 <= y <= height):
            yield replace(shape, points=points)
    elif shape.kind in ("line", "linestrip") or (shape.kind == "polygon" and polygon_area(shape.points) < 5e-7):
        if points := _cut_path(shape.points, width, height):
            yield replace(shape, points=points)
    else:
        outline = circle_outline(shape) if shape.kind == "circle" else shape.points
        yield from (replace(shape, kind="polygon", points=ring) for ring in _cut_outline(outline, width, height))


def _cut_path(path: Sequence[Point], width: int, height: int) -> tuple[Point, ...]:
    """The visible runs, joined in their order: one shape still, so that it stays one defect."""
    import shapely

    # Step by step, since Shapely reorders a line that crosses itself.
    steps = shapely.intersection(shapely.linestrings(list(pairwise(path))), shapely.box(0, 0, width, height))
    return tuple(point for point, _ in groupby((x, y) for x, y in shapely.get_coordinates(steps).tolist()))


def _cut_outline(outline: Sequence[Point], width: int, height: int) -> Iterator[tuple[Point, ...]]:
    """The outline of each visible part. An edge can cut a bent shape into several."""
    import shapely

    # A hand-drawn outline may cross itself or run back along itself. A thin skin makes all of it an area.
    whole = shapely.Polygon(outline)
    if not whole.is_valid:
        whole = shapely.make_valid(whole).buffer(_SKIN, cap_style="square", join_style="bevel")
    for part in shapely.get_parts(whole.intersection(shapely.box(0, 0, width, height))):
        if part.area:
            yield tuple(part.exterior.coords[:-1])


def _cut_mask(shape: Shape, visible: XYXY) -> Iterator[Shape]:
    from nodule_data.dataset.masks import decode_mask, encode_mask

    left, top = map(int, shape_bounds(shape)[:2])
    x0, y0, x1, y1 = map(int, visible)
    mask = decode_mask(shape.mask or "")[y0 - top : y1 - top, x0 - left : x1 - left]
    if mask.any():
        ys, xs = mask.nonzero()
        points = (float(x0 + xs.min()), float(y0 + ys.min())), (float(x0 + xs.max()), float(y0 + ys.max()))
        yield replace(shape, points=points, mask=encode_mask(mask[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]))
