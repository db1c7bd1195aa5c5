"""One of CVAT's shapes as a box."""

import math
from typing import NamedTuple

from nodule_data.converters.drafts import finite, label_of
from nodule_data.dataset.geometry import bounds, ellipse_outline, shape_bounds, turned_rectangle
from nodule_data.dataset.headers import MAX_PIXELS
from nodule_data.dataset.model import Box, Point, Shape

_KINDS = {"polygon": "polygon", "polyline": "linestrip", "points": "points"}
_CUBOID = tuple(f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy")
_NOTES = ("label", "source", "occluded", "z_order", "group_id", "frame", "outside", "keyframe", "id")
KNOWN_KEYS = {
    tag: frozenset((*_NOTES, *keys))
    for tag, keys in {
        "box": ("xtl", "ytl", "xbr", "ybr", "rotation"),
        "ellipse": ("cx", "cy", "rx", "ry", "rotation"),
        "mask": ("rle", "left", "top", "width", "height"),
        "cuboid": _CUBOID,
        **dict.fromkeys(_KINDS, ("points",)),
    }.items()
}


class Drawing(NamedTuple):
    """An XML element as plain values, which can be sent to another process."""

    tag: str
    keys: dict[str, str]
    attributes: tuple[tuple[str, str], ...] = ()  # those that the task's author defined


def decode_drawing(drawing: Drawing, index: int) -> Box:
    tag, keys, attributes = drawing
    label = label_of(keys.get("label"))
    difficult = ("difficult", "true") in attributes or ("difficult", "1") in attributes
    radians = math.radians(finite([keys["rotation"]])[0] % 360) if "rotation" in keys else 0.0
    if tag == "box":
        x0, y0, x1, y1 = finite(map(keys.get, ("xtl", "ytl", "xbr", "ybr")))
        xyxy = bounds(((x0, y0), (x1, y1)))
        if not radians:
            return Box(label, xyxy, index, (), difficult)
        shape = turned_rectangle(xyxy, radians)
    elif tag in _KINDS:
        shape = Shape(_KINDS[tag], _points(keys.get("points", "")))
    elif tag == "ellipse":
        shape = _ellipse(keys, radians)
    elif tag == "mask":
        shape = _mask(keys)
    elif tag == "cuboid":
        values = finite(map(keys.get, _CUBOID))
        shape = Shape("points", tuple(zip(values[::2], values[1::2], strict=True)))
    else:
        raise ValueError(f"a <{tag}> cannot be read. These can: {', '.join(KNOWN_KEYS)}")
    return Box(label, shape_bounds(shape), index, (shape,), difficult)


def _points(text: str) -> tuple[Point, ...]:
    pairs = [pair.split(",") for pair in text.split(";") if pair.strip()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError("its points are not written as x,y;x,y")
    return tuple((x, y) for x, y in map(finite, pairs))


def _ellipse(keys: dict[str, str], radians: float) -> Shape:
    x, y, rx, ry = finite(map(keys.get, ("cx", "cy", "rx", "ry")))
    cos, sin, ring = math.cos(radians), math.sin(radians), ellipse_outline((0, 0), rx, ry)
    return Shape("polygon", tuple((round(x + a * cos - b * sin, 3), round(y + a * sin + b * cos, 3)) for a, b in ring))


def _mask(keys: dict[str, str]) -> Shape:
    """The run lengths go row by row through the mask's own box, and start with background."""
    import numpy as np

    from nodule_data.dataset.masks import mask_shape

    left, top, width, height = map(int, finite(map(keys.get, ("left", "top", "width", "height"))))
    runs = list(map(int, finite(keys.get("rle", "").split(","))))
    if min(runs) < 0 or not 0 < sum(runs) == width * height <= MAX_PIXELS:
        raise ValueError(f"its run lengths do not add up to its size, {width}x{height}")
    shape = mask_shape(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), float(left), float(top))
    if shape is None:
        raise ValueError("its mask is empty")
    return shape
