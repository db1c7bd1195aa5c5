"""Labelme: one JSON file an image. Written as `<split>/<stem>.json` beside the image."""

import os
from functools import partial
from typing import Any

import msgspec
import pybase64
from msgspec.structs import replace

from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.labelme.abridged import read_abridged
from nodule_data.converters.labelme.renumbered import renumbered
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.dataset.geometry import bounds, corners, ellipse_outline, scale_box, shape_bounds, union
from nodule_data.dataset.headers import Header, image_bytes, read_header
from nodule_data.dataset.model import IGNORED, XYXY, Box, MadeBy, Point, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import to_utf8

# The fewest and the most points of each shape type.
_POINTS = {
    "rectangle": (1, 4),
    "polygon": (1, None),
    "oriented_rectangle": (4, 4),
    "circle": (1, 2),
    "line": (1, None),
    "linestrip": (1, None),
    "point": (1, None),
    "points": (1, None),
    "mask": (2, 2),
    "ellipse": (2, None),
}
# X-AnyLabeling's shapes. A cuboid's eight corners are in no order that goes round it.
_OTHER_NAMES = {"rotation": "oriented_rectangle", "quadrilateral": "polygon", "cuboid": "points"}
MADE_BY = "nodule_made_by"  # on a shape that a model suggested
_SHAPE_KEYS = frozenset({"label", "points", "shape_type", "mask", MADE_BY})
_SHAPE_DEFAULTS = frozenset({"group_id", "description", "flags"})
_FILE_KEYS = frozenset({"version", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"})
# Keys that change no shape. `direction` and `cuboid3d` repeat what the points say.
_NOTES = _SHAPE_DEFAULTS | {"score", "difficult", "direction", "cuboid3d", "kie_linking", "id", "imageDepth"}
_NOTES |= {"line_color", "fill_color", "lineColor", "fillColor"}
_OWN_KEYS = "nodule_"


def decode_shape(record: Any, index: int) -> Box:
    """One entry of `shapes`, unclipped and ungrouped."""
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    kind = record.get("shape_type") or "polygon"
    if not isinstance(kind, str) or (kind := _OTHER_NAMES.get(kind, kind)) not in _POINTS:
        raise ValueError(f"shape_type {kind!r:.40} is not one of {', '.join([*_POINTS, *_OTHER_NAMES])}")
    points = _decode_points(record.get("points"))
    fewest, most = _POINTS[kind]
    if not fewest <= len(points) <= (most or len(points)):
        raise ValueError(f"a {kind} cannot have {len(points)} points")
    label, extra = label_of(record.get("label")), {}
    for key, value in record.items():
        if key not in _SHAPE_KEYS and (value or value == 0 or key not in _SHAPE_DEFAULTS):
            extra[key] = value
    made_by = msgspec.convert(record[MADE_BY], MadeBy) if record.get(MADE_BY) else None
    if kind == "rectangle" and not extra and label != IGNORED:
        return Box(label, bounds(points), index, made_by=made_by)
    mask = record.get("mask") if kind == "mask" else None
    if mask:
        _check_mask(mask, bounds(points))
        points = corners(tuple(float(int(v)) for v in bounds(points)))  # type: ignore[arg-type]
    elif kind in ("rectangle", "mask"):
        kind, points = "rectangle", corners(bounds(points))
    elif kind == "circle" and len(points) == 1:
        points *= 2
    elif kind == "ellipse":
        kind, points = "polygon", _ellipse(points)
    flags = clean_flags(extra.get("flags"))
    shape = Shape(kind, points, mask or None, extra or None)
    difficult = flags.get("difficult", False) or extra.get("difficult") is True
    crowd = flags.get("crowd", False) or label == IGNORED
    return Box(label, shape_bounds(shape), index, (shape,), difficult, crowd, made_by=made_by)


def _ellipse(points: tuple[Point, ...]) -> tuple[Point, ...]:
    """From the two or four corners of its box. More points are its outline already."""
    if len(points) == 3:
        raise ValueError("an ellipse of three points is not known: tools differ on what they mean")
    if len(points) > 4:
        return points
    x0, y0, x1, y1 = bounds(points)
    outline = ellipse_outline(((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0) / 2, (y1 - y0) / 2)
    return tuple((round(x, 6), round(y, 6)) for x, y in outline)


def _decode_points(points: Any) -> tuple[Point, ...]:
    try:
        return tuple([(x + 0.0, y + 0.0) for x, y in points])  # JSON's own numbers are all finite
    except (TypeError, ValueError, OverflowError):
        return tuple((x, y) for x, y in map(finite, msgspec.convert(points, list[tuple[Any, Any]])))


def _check_mask(mask: Any, xyxy: XYXY) -> None:
    try:
        width, height, *_ = read_header("mask", pybase64.b64decode(mask))
    except (NoduleError, TypeError, ValueError):
        raise ValueError("its mask is not a base64 PNG") from None
    if width > 2 * (xyxy[2] - xyxy[0] + 2) or height > 2 * (xyxy[3] - xyxy[1] + 2):
        raise ValueError(f"its {width}x{height} mask is far larger than its box")


def clean_flags(flags: Any) -> dict[str, bool]:
    return {name: bool(value) for name, value in flags.items()} if isinstance(flags, dict) else {}


def group_id_of(shape: Shape) -> int | str | None:
    group = (shape.extra or {}).get("group_id")
    return group if isinstance(group, int | str) else None


def join_groups(boxes: list[Box]) -> list[Box]:
    """Shapes with one label and one group id are one instance."""
    instances: dict[Any, list[Box]] = {}
    for box in boxes:
        has_area = box.xyxy[0] < box.xyxy[2] and box.xyxy[1] < box.xyxy[3]
        group = group_id_of(box.shapes[0]) if box.shapes and has_area else None
        instances.setdefault(box.id if group is None else (box.label, group), []).append(box)
    return [
        replace(parts[0], xyxy=union(p.xyxy for p in parts), shapes=tuple(p.shapes[0] for p in parts))
        if len(parts) > 1
        else parts[0]
        for parts in instances.values()
    ]


def _fill(draft: Draft, was_renumbered: bool) -> None:
    path, tree = draft.annotation or "", draft.tree
    data = read_abridged(path)
    try:
        document: dict[str, Any] = decode_json(to_utf8(data, draft.options.encoding), dict)
    except ValueError:
        if not data.strip(b" \r\n\t\0") or b'"version"' in data or b'"shapes"' in data or tree.with_stem(stem(path)):
            raise
        document = {}
    if "shapes" not in document:
        if "imagePath" in document:
            raise ValueError("it has no list of shapes. Save it again in Labelme")
        return draft.pass_over()
    if not isinstance(document["shapes"], list):
        raise ValueError("its shapes are not a list. Save it again in Labelme")
    draft.written = str(document.get("imagePath") or "")
    draft.declared = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    draft.extra = {k: v for k, v in document.items() if k not in _FILE_KEYS and (v or k != "flags")} or None
    for index, record in enumerate(document["shapes"]):
        draft.add_shape(index, decode_shape, record, index)
    _note_unread(draft, draft.extra)
    if not draft.boxes:
        draft.add_tags("flag", (name for name, ticked in clean_flags(document.get("flags")).items() if ticked))
    draft.image = _find_image(draft, path, bool(document.get("imageData")), was_renumbered)
    draft.split = tree.split_of(path, draft.image)
    if (embedded := document.get("imageData")) and isinstance(embedded, str):
        if draft.image:
            _scale_to_file(draft)
        else:
            draft.embedded = _embedded_header(path, embedded)
    if any(box.shapes for box in draft.boxes):
        _check_drawings(draft, document["shapes"])
    return None


def _note_unread(draft: Draft, fields: dict[str, Any] | None) -> None:
    for name, value in (fields or {}).items():
        if name == "attributes" and isinstance(value, dict):
            _note_unread(draft, value)
        elif name not in _NOTES and not name.startswith(_OWN_KEYS):
            draft.unread(name, msgspec.json.encode(value).decode())


def _check_drawings(draft: Draft, records: list[dict[str, Any]]) -> None:
    for box in draft.boxes:
        for shape in box.shapes:
            _note_unread(draft, shape.extra)
            if shape.kind == "polygon" and len(set(shape.points)) == 2:
                draft.note("two-point-polygon", "warning", f"shape {box.id + 1} ({box.label}) has two points: kept.")
            elif records[box.id].get("shape_type") == "ellipse" and len(records[box.id]["points"]) == 2:
                message = f"shape {box.id + 1} ({box.label}): its two points are taken as the corners of its box."
                draft.note("ellipse", "warning", message)
    join_draft_groups(draft)


def join_draft_groups(draft: Draft) -> None:
    draft.boxes = join_groups(draft.boxes)
    for box in draft.boxes:
        if len(box.shapes) > 1 and _lie_apart([shape_bounds(shape) for shape in box.shapes]):
            message = (
                f"{len(box.shapes)} shapes ({box.label}) with group_id {group_id_of(box.shapes[0])} lie far apart, but "
                "are read as one defect with one box. If they are several, clear their group_id."
            )
            draft.note("group-apart", "warning", message)


def _lie_apart(parts: list[XYXY]) -> bool:
    """Whether the parts leave a gap, across or down, that is wider than the longest of them."""
    longest = max(max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in parts)
    for axis in (0, 1):
        starts, ends = (sorted(part[edge] for part in parts) for edge in (axis, axis + 2))
        if any(start - end > longest for start, end in zip(starts[1:], ends, strict=False)):
            return True
    return False


def _embedded_header(path: str, abridged: str) -> Header:
    try:
        return read_header(path, pybase64.b64decode(abridged))
    except NoduleError:  # its start and end did not tell
        return read_header(path, image_bytes(path, embedded=True))


def _find_image(draft: Draft, path: str, has_embedded: bool, was_renumbered: bool) -> str | None:
    tree, written = draft.tree, draft.written
    named = tree.at_path(os.path.dirname(path), written)
    if not named or not (tree.holds(named) or not os.path.isabs(written)):
        named = tree.find_image(path, (image_stem(written), stem(path)), written) or named
    if named is None or stem(named) == stem(path):
        return named
    own = tree.near(path, stem(path))
    if not own or named in own:
        return named
    # Files were renamed after labelling. Labelme shows the embedded picture, so that is what was drawn on.
    if has_embedded:
        from nodule_data.converters.labelme.embedded import shown_in

        if shown := shown_in(path, [*own, named]):
            if shown != named:
                draft.note(
                    "renamed", "warning", f"names {written}, but was drawn on {tree.name(shown)}, which is used."
                )
            return shown
    if was_renumbered and len(own) == 1:
        message = f"names {written}, but was renumbered together with {tree.name(own[0])}, which is used."
        draft.note("renamed", "warning", message)
        return own[0]
    raise ValueError(
        f"its imagePath is {written}, but its own name points to {tree.name(own[0])}. If the labels are for "
        f"{tree.name(own[0])}, give the other image, {tree.name(named)}, and any label file of that name a name that "
        f"was not used before. If they are for {tree.name(named)}, rename this file to {stem(named)}.json"
    )


def _scale_to_file(draft: Draft) -> None:
    """Labelme draws on the embedded copy. Where the file on disk is that picture at another size, the file wins."""
    width, height = draft.header[:2]
    drawn_width, drawn_height = draft.declared or (width, height)
    if drawn_width == width or abs(drawn_width * height - drawn_height * width) > width + height:
        return  # the same size, or another picture, which the size check stops
    message = f"was drawn on an embedded {drawn_width}x{drawn_height} copy: scaled to the {width}x{height} file."
    draft.note("rescaled", "warning", message)
    draft.declared = None
    draft.boxes = [scale_box(box, (drawn_width, drawn_height), (width, height)) for box in draft.boxes]


def read_file(tree: Tree, options: ReadOptions, path: str, was_renumbered: bool = False) -> Reading:
    return Draft(tree, options, "labelme", path).read(partial(_fill, was_renumbered=was_renumbered))


def read(tree: Tree, options: ReadOptions) -> Contents:
    readings = map_processes(partial(read_file, tree, options), tree.annotations(".json"), "Reading")
    again = {path: read_file(tree, options, path, True) for path in renumbered(tree, readings, options.encoding)}
    return Contents([again.get(reading.annotation or "", reading) for reading in readings], {}, [])
