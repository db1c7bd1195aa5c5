"""The part of a defect that lies in a window."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from nodule_data.dataset.geometry import (
    area,
    bounds,
    circle_outline,
    clip,
    corners,
    polygon_area,
    shape_bounds,
    transform_box,
    union,
)
from nodule_data.dataset.model import XYXY, Box, Point, Shape, Transform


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
        runs = [list(shape.points)]
        for edge in _edges(width, height):
            runs = [piece for run in runs for piece in _cut_path(run, *edge)]
        if points := tuple(point for run in runs for point in run):  # one shape still, so that it stays one defect
            yield replace(shape, points=points)
    else:
        outline = circle_outline(shape) if shape.kind == "circle" else list(shape.points)
        for edge in _edges(width, height):  # Sutherland and Hodgman's clipping
            outline = [point for run in _cut_path(outline + outline[:1], *edge) for point in run]
            outline = [point for point, after in pairwise(outline + outline[:1]) if point != after]
        if len(outline) > 2 and area(bounds(outline)):
            yield replace(shape, kind="polygon", points=tuple(outline))


def _edges(width: int, height: int) -> tuple[tuple[int, float, int], ...]:
    """Each side of the window: its axis, its position, and the direction in which the inside lies."""
    return (0, 0.0, 1), (0, float(width), -1), (1, 0.0, 1), (1, float(height), -1)


def _cut_path(path: Sequence[Point], axis: int, limit: float, inward: int) -> list[list[Point]]:
    """The runs of a path that lie inside one edge."""
    runs: list[list[Point]] = [[]]
    previous, was_inside = None, False
    for point in path:
        inside = (point[axis] - limit) * inward >= 0
        if previous and inside != was_inside:
            share = (limit - previous[axis]) / (point[axis] - previous[axis])
            other = previous[1 - axis] + share * (point[1 - axis] - previous[1 - axis])
            if inside:
                runs.append([])
            runs[-1].append((other, limit) if axis else (limit, other))
        if inside:
            runs[-1].append(point)
        previous, was_inside = point, inside
    return [run for run in runs if run]


def _cut_mask(shape: Shape, visible: XYXY) -> Iterator[Shape]:
    from nodule_data.dataset.masks import decode_mask, encode_mask

    left, top = map(int, shape_bounds(shape)[:2])
    x0, y0, x1, y1 = map(int, visible)
    mask = decode_mask(shape.mask or "")[y0 - top : y1 - top, x0 - left : x1 - left]
    if mask.any():
        ys, xs = mask.nonzero()
        points = (float(x0 + xs.min()), float(y0 + ys.min())), (float(x0 + xs.max()), float(y0 + ys.max()))
        yield replace(shape, points=points, mask=encode_mask(mask[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]))
