"""An edit to a box on a flipped or cut copy, carried over to the whole box on the original."""

from typing import NamedTuple

from msgspec.structs import replace

from nodule_data.converters.edits.shapes import changed_notes, is_redrawn, outline
from nodule_data.dataset.geometry import (
    ROUNDING_PX,
    bounds,
    box_to_original,
    corners,
    same_place,
    transform_shape,
)
from nodule_data.dataset.model import XYXY, Box, Sample, Shape, Transform


class Carried(NamedTuple):
    box: Box
    in_part: bool  # some of the edit is left out, as it would change what the copy does not show


def on_original(box: Box, copy: Sample, original: Sample) -> Box:
    """A box of the copy, in the original's frame."""
    shapes = box.shapes
    if t := copy.origin.transform:
        unflip, uncut = replace(t, x=0, y=0), Transform(-t.x, -t.y, original.width, original.height)
        shapes = tuple(transform_shape(transform_shape(shape, unflip), uncut) for shape in shapes)
    return replace(box, xyxy=box_to_original(box.xyxy, copy.origin.transform), shapes=shapes)


def carry(whole: Box, before: Box, after: Box, window: XYXY) -> Carried:
    """`whole` with the edit from `before` to `after`, which are the part of it that `window` shows.

    All are in the original's frame. Only what the reviewer changed is carried over: the copy may have lost the rest.
    """
    xyxy, in_part = _moved(whole.xyxy, before.xyxy, after.xyxy)
    shapes = whole.shapes
    if is_redrawn(before, after):
        if same_place(before.xyxy, whole.xyxy):
            shapes = after.shapes
        elif not _is_dragged(before, after):
            joined = _joined(whole, after, window)
            xyxy, shapes, in_part = (bounds(joined.points), (joined,), False) if joined else (xyxy, shapes, True)
    if shapes is not after.shapes and (notes := changed_notes(before, after)):
        first, *rest = shapes or (Shape("rectangle", corners(whole.xyxy)),)
        shapes = (replace(first, extra={**(first.extra or {}), **notes}), *rest)
    difficult = whole.difficult if after.difficult == before.difficult else after.difficult
    box = replace(whole, label=after.label, xyxy=xyxy, shapes=shapes, difficult=difficult)
    if after.made_by and after.made_by != before.made_by:  # the fix is a model's
        box = replace(box, made_by=after.made_by)
    elif whole.made_by and (box.label, box.xyxy) != (whole.label, whole.xyxy):
        box = replace(box, made_by=replace(whole.made_by, corrected=True))
    return Carried(box, in_part)


def _moved(whole: XYXY, before: XYXY, after: XYXY) -> tuple[XYXY, bool]:
    """The whole box's new edges, and whether the move of one had to be left out."""
    edges, left_out = list(whole), False
    for side, inward in enumerate((1, 1, -1, -1)):
        step, opposite_step = after[side] - before[side], after[side - 2] - before[side - 2]
        hidden = (before[side] - whole[side]) * inward  # how far the box goes on past what the copy shows
        if not step:
            continue
        if hidden <= ROUNDING_PX:
            edges[side] = after[side]
        elif abs(step - opposite_step) <= ROUNDING_PX:  # the box was dragged, and its hidden part goes along
            edges[side] += step
        elif abs(step) >= hidden:  # the reviewer changed more than they could not see
            edges[side] = after[side]
        else:
            left_out |= step * inward > 0
    x0, y0, x1, y1 = edges
    return (x0, y0, x1, y1), left_out


def _is_dragged(before: Box, after: Box) -> bool:
    """Whether every point of the outline moved by the same step."""
    old, new = ([point for shape in outline(box.shapes) for point in shape.points] for box in (before, after))
    if len(old) != len(new):
        return False
    x0, y0, x1, y1 = bounds([(q[0] - p[0], q[1] - p[1]) for p, q in zip(old, new, strict=True)])
    return max(x1 - x0, y1 - y0) <= ROUNDING_PX


def _joined(whole: Box, after: Box, window: XYXY) -> Shape | None:
    """The redrawn parts of a polygon with the part outside the window, if they make one polygon."""
    shapes = (*whole.shapes, *after.shapes)
    if len(whole.shapes) != 1 or any(shape.kind != "polygon" or len(shape.points) < 3 for shape in shapes):
        return None
    import shapely

    old, *parts = (shapely.make_valid(shapely.Polygon(shape.points), method="structure") for shape in shapes)
    joined = shapely.union_all([old.difference(shapely.box(*window)), *parts])
    if not isinstance(joined, shapely.Polygon) or joined.is_empty:
        return None
    return replace(shapes[0], points=tuple((x, y) for x, y in joined.exterior.coords[:-1]))
