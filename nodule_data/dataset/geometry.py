"""Boxes from shapes, and both under a crop or a flip."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from nodule_data.dataset.model import XYXY, Box, Point, Sample, Shape, Transform

# Lines and points have no area. Ultralytics discards boxes of 2 px or less, so they get twice that.
MIN_THICKNESS = 4.0
THIN_KINDS = frozenset({"line", "linestrip", "point", "points"})
ROUNDING_PX = 0.51  # a conversion, or a file of whole numbers, may have moved an edge this far
UNTOUCHED_PX = 0.011  # an editor gives back an edge that nobody moved within this
_CIRCLE_SIDES = 32  # a multiple of four, so that the polygon has the circle's own box


def bounds(points: Sequence[Point]) -> XYXY:
    if len(points) == 2:  # most shapes, and a third of the time
        (x0, y0), (x1, y1) = points
        x0, x1 = (x0, x1) if x0 <= x1 else (x1, x0)
        return (x0, y0, x1, y1) if y0 <= y1 else (x0, y1, x1, y0)
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def corners(xyxy: XYXY) -> tuple[Point, Point]:
    return xyxy[:2], xyxy[2:]


def rectangle_ring(xyxy: XYXY) -> tuple[Point, ...]:
    x0, y0, x1, y1 = xyxy
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def union(boxes: Iterable[XYXY]) -> XYXY:
    return bounds([corner for box in boxes for corner in corners(box)])


def area(xyxy: XYXY) -> float:
    return max(xyxy[2] - xyxy[0], 0.0) * max(xyxy[3] - xyxy[1], 0.0)


def box_iou(a: XYXY, b: XYXY) -> float:
    shared = area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared / (area(a) + area(b) - shared) if shared else 0.0


def same_place(a: XYXY, b: XYXY, within: float = ROUNDING_PX) -> bool:
    return all(abs(p - q) <= within for p, q in zip(a, b, strict=True))


def same_box(a: Box, b: Box) -> bool:
    return a.label == b.label and a.crowd == b.crowd and same_place(a.xyxy, b.xyxy)


def same_labels(a: Sequence[Box], b: Sequence[Box]) -> bool:
    """Whether each box has a `same_box` of its own on the other side, in any order."""
    if len(a) != len(b):
        return False
    if all(map(same_box, a, b)):
        return True

    def left(box: Box) -> float:
        return box.xyxy[0]

    free = sorted(b, key=left)
    for box in sorted(a, key=left):
        start = bisect_left(free, left(box) - ROUNDING_PX, key=left)
        end = bisect_right(free, left(box) + ROUNDING_PX, key=left)
        twin = next((place for place in range(start, end) if same_box(box, free[place])), None)
        if twin is None:
            return False
        del free[twin]
    return True


def polygon_area(ring: tuple[Point, ...]) -> float:
    return abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairwise(ring + ring[:1]))) / 2


def ellipse_outline(centre: Point, rx: float, ry: float) -> list[Point]:
    angles = (math.tau * step / _CIRCLE_SIDES for step in range(_CIRCLE_SIDES))
    return [(centre[0] + rx * math.cos(angle), centre[1] + ry * math.sin(angle)) for angle in angles]


def circle_outline(circle: Shape) -> list[Point]:
    radius = math.dist(*circle.points)
    return ellipse_outline(circle.points[0], radius, radius)


def turned_rectangle(xyxy: XYXY, radians: float) -> Shape:
    """A box turned about its centre, clockwise as the image is shown."""
    x0, y0, x1, y1 = xyxy
    x, y, cos, sin = (x0 + x1) / 2, (y0 + y1) / 2, math.cos(radians), math.sin(radians)
    offsets = ((x0 - x, y0 - y), (x1 - x, y0 - y), (x1 - x, y1 - y), (x0 - x, y1 - y))
    points = ((round(x + dx * cos - dy * sin, 3), round(y + dx * sin + dy * cos, 3)) for dx, dy in offsets)
    return Shape("oriented_rectangle", tuple(points))


def clip(xyxy: XYXY, width: float, height: float) -> XYXY:
    x0, y0, x1, y1 = xyxy
    return min(max(x0, 0.0), width), min(max(y0, 0.0), height), min(max(x1, 0.0), width), min(max(y1, 0.0), height)


def thickened(xyxy: XYXY) -> XYXY:
    x0, y0, x1, y1 = xyxy
    dx, dy = max(MIN_THICKNESS - (x1 - x0), 0) / 2, max(MIN_THICKNESS - (y1 - y0), 0) / 2
    return x0 - dx, y0 - dy, x1 + dx, y1 + dy


def shape_bounds(shape: Shape) -> XYXY:
    if shape.kind == "circle":
        (x, y), rim = shape.points
        radius = math.dist((x, y), rim)
        return x - radius, y - radius, x + radius, y + radius
    x0, y0, x1, y1 = bounds(shape.points)
    if shape.kind == "mask":
        return x0, y0, x1 + 1, y1 + 1
    if shape.kind in THIN_KINDS or (shape.kind == "polygon" and (x0 == x1) != (y0 == y1)):
        return thickened((x0, y0, x1, y1))
    return x0, y0, x1, y1


def to_copy(point: Point, transform: Transform) -> Point:
    x, y = point[0] - transform.x, point[1] - transform.y
    return transform.width - x if transform.flip_h else x, transform.height - y if transform.flip_v else y


def to_original(point: Point, transform: Transform) -> Point:
    x, y = point
    x, y = transform.width - x if transform.flip_h else x, transform.height - y if transform.flip_v else y
    return x + transform.x, y + transform.y


def box_to_original(xyxy: XYXY, transform: Transform | None) -> XYXY:
    """Where a box on a flipped or tiled copy lies on the original."""
    return xyxy if transform is None else bounds([to_original(corner, transform) for corner in corners(xyxy)])


def compose(first: Transform | None, second: Transform) -> Transform:
    if first is None:
        return second
    x, y, _, _ = box_to_original((second.x, second.y, second.x + second.width, second.y + second.height), first)
    return replace(
        second, x=int(x), y=int(y), flip_h=first.flip_h != second.flip_h, flip_v=first.flip_v != second.flip_v
    )


def transform_shape(shape: Shape, transform: Transform) -> Shape:
    if shape.mask is None:
        return replace(shape, points=tuple(to_copy(point, transform) for point in shape.points))
    from nodule_data.dataset.masks import flip_mask

    x0, y0, x1, y1 = bounds([to_copy(corner, transform) for corner in corners(shape_bounds(shape))])
    return replace(shape, points=((x0, y0), (x1 - 1, y1 - 1)), mask=flip_mask(shape.mask, transform))


def transform_box(box: Box, transform: Transform) -> Box:
    """Move a box and its shapes with the pixels. Nothing is clipped."""
    xyxy = bounds((to_copy(box.xyxy[:2], transform), to_copy(box.xyxy[2:], transform)))
    shapes = box.shapes and tuple(transform_shape(shape, transform) for shape in box.shapes)
    return replace(box, xyxy=xyxy, shapes=shapes)


def scale_box(box: Box, old: tuple[int, int], new: tuple[int, int]) -> Box:
    """A box on the same picture at another size. Of a mask, only the box is kept."""

    def scaled(points: Iterable[Point]) -> tuple[Point, ...]:
        return tuple((x * new[0] / old[0], y * new[1] / old[1]) for x, y in points)

    shapes = tuple(replace(shape, points=scaled(shape.points)) for shape in box.shapes if not shape.mask)
    return replace(box, xyxy=bounds(scaled(corners(box.xyxy))), shapes=shapes)


def derive(sample: Sample, transform: Transform, suffix: str, boxes: Iterable[Box]) -> Sample:
    """A flipped or cut copy that holds `boxes`, given in the copy's frame. Its pixels are made when it is loaded."""
    stem, _, extension = sample.name.rpartition(".")
    return replace(
        sample,
        name=f"{stem}{suffix}.{extension}" if stem else sample.name + suffix,
        width=transform.width,
        height=transform.height,
        boxes=tuple(boxes),
        coco_id=None,
        transform=compose(sample.transform, transform),
        origin=replace(sample.origin, transform=compose(sample.origin.transform, transform)),
    )
