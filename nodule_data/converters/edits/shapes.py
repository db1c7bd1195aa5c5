"""A box's drawing after a fix."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from nodule_data.converters.edits.changes import DECIMALS, moved_edges
from nodule_data.dataset.geometry import corners, same_place, shape_bounds, union
from nodule_data.dataset.model import XYXY, Box, Point, Shape

_FIT_PX = 0.5


def outline(shapes: Sequence[Shape]) -> list[Shape]:
    """The shapes without their notes. A lone rectangle says no more than its box, and counts as none."""
    return [] if [shape.kind for shape in shapes] == ["rectangle"] else [replace(s, extra=None) for s in shapes]


def is_redrawn(before: Box, after: Box) -> bool:
    return outline(after.shapes) not in ([], outline(before.shapes))


def redrawn(box: Box, shapes: Sequence[Shape]) -> Box:
    """The box with another drawing, if there is one. What was typed or ticked on the old one stays."""
    if not shapes:
        return box
    return replace(box, shapes=(replace(shapes[0], extra=box.shapes[0].extra if box.shapes else None), *shapes[1:]))


def changed_notes(before: Box, after: Box) -> dict[str, Any]:
    """What the reviewer typed or ticked on the shape. A box that comes back without shapes has no say in that."""
    if not after.shapes:
        return {}
    old, new = ((box.shapes[0].extra or {}) if box.shapes else {} for box in (before, after))
    notes = {}
    if (new.get("description") or "") != (old.get("description") or ""):
        notes["description"] = new.get("description") or ""
    if _ticked(new, after) != _ticked(old, before):
        notes["flags"] = new.get("flags") or {}
    return notes


def _ticked(extra: dict[str, Any], box: Box) -> set[str]:
    flags = extra.get("flags")
    ticked = {name for name, value in flags.items() if value} if isinstance(flags, dict) else set()
    return ticked | {name for name in ("difficult", "crowd") if getattr(box, name)}


def reshape(written: Box, before: Box, after: Box) -> Box:
    """What to write for `after`, given the box as the file has it (unclipped) and as it was read.

    A polygon whose box was moved is stretched to fit. What cannot fit, such as a circle, becomes a rectangle.
    """
    if is_redrawn(before, after):
        return after
    xyxy = moved_edges(written.xyxy, before.xyxy, after.xyxy)
    shapes = written.shapes
    if xyxy != written.xyxy and shapes:
        drawn = union(map(shape_bounds, shapes))
        shapes = tuple(_stretch(shape, drawn, xyxy) for shape in shapes)
        if not same_place(union(map(shape_bounds, shapes)), xyxy, _FIT_PX):
            shapes = (Shape("rectangle", corners(xyxy), extra=shapes[0].extra),)
    return replace(after, xyxy=xyxy, shapes=shapes)


def rounded(points: Sequence[Point]) -> list[list[float]]:
    return [[round(float(x), DECIMALS), round(float(y), DECIMALS)] for x, y in points]


def _stretch(shape: Shape, old: XYXY, new: XYXY) -> Shape:
    def moved(point: Point) -> Point:
        x, y = (
            new[axis] + (point[axis] - old[axis]) * (new[axis + 2] - new[axis]) / (old[axis + 2] - old[axis] or 1)
            for axis in (0, 1)
        )
        return x, y

    if shape.mask is None:
        return replace(shape, points=tuple(map(moved, shape.points)))
    import numpy as np
    from PIL import Image

    from nodule_data.dataset.masks import decode_mask, encode_mask

    (x0, y0), (x1, y1) = (map(round, moved(corner)) for corner in corners(shape_bounds(shape)))
    size = max(x1 - x0, 1), max(y1 - y0, 1)
    mask = np.asarray(Image.fromarray(decode_mask(shape.mask)).resize(size, Image.Resampling.NEAREST))
    return replace(shape, points=((x0, y0), (x0 + size[0] - 1, y0 + size[1] - 1)), mask=encode_mask(mask))
