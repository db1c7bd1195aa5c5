"""Labelme: one JSON file an image. Written as `<split>/<stem>.json` beside the image."""

import itertools
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pybase64
from msgspec.structs import replace

from nodule_data.converters.abridged import read_abridged
from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.dataset.findings import NoduleError
from nodule_data.dataset.geometry import bounds, clip, corners, same_place, scale_box, shape_bounds, union
from nodule_data.dataset.headers import Header, image_bytes, read_header
from nodule_data.dataset.model import XYXY, Box, Dataset, Point, Sample, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.dataset.parallel import map_processes
from nodule_data.dataset.text import to_utf8

VERSION = "5.5.0"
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
}
_SHAPE_KEYS = frozenset({"label", "points", "shape_type", "mask"})
_SHAPE_DEFAULTS = frozenset({"group_id", "description", "flags"})
_FILE_KEYS = frozenset({"version", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"})
_AGREEMENT_PX = 1.5  # COCO tools round boxes to whole pixels and leave polygons as drawn


def decode_shape(record: Any, index: int) -> Box:
    """One entry of `shapes`, unclipped and ungrouped."""
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    kind = record.get("shape_type") or "polygon"
    kind = "oriented_rectangle" if kind == "rotation" else kind  # X-AnyLabeling's name
    if not isinstance(kind, str) or kind not in _POINTS:
        raise ValueError(f"shape_type {kind!r:.40} is not one of {', '.join(_POINTS)}")
    points = _decode_points(record.get("points"))
    fewest, most = _POINTS[kind]
    if not fewest <= len(points) <= (most or len(points)):
        raise ValueError(f"a {kind} cannot have {len(points)} points")
    mask = record.get("mask") if kind == "mask" else None
    if mask:
        _check_mask(mask, bounds(points))
        points = corners(tuple(float(int(v)) for v in bounds(points)))  # type: ignore[arg-type]
    elif kind in ("rectangle", "mask"):
        kind, points = "rectangle", corners(bounds(points))
    elif kind == "circle" and len(points) == 1:
        points *= 2
    label, extra = label_of(record.get("label")), {}
    for key, value in record.items():
        if key not in _SHAPE_KEYS and (value or value == 0 or key not in _SHAPE_DEFAULTS):
            extra[key] = value
    if kind == "rectangle" and not extra:
        return Box(label, points[0] + points[1], index)
    flags = _flags(extra.get("flags"))
    shape = Shape(kind, points, mask or None, extra or None)
    difficult = flags.get("difficult", False) or extra.get("difficult") is True
    return Box(label, shape_bounds(shape), index, (shape,), difficult, flags.get("crowd", False))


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


def _flags(flags: Any) -> dict[str, bool]:
    return {name: bool(value) for name, value in flags.items()} if isinstance(flags, dict) else {}


def _group_id(shape: Shape) -> int | str | None:
    group = (shape.extra or {}).get("group_id")
    return group if isinstance(group, int | str) else None


def join_groups(boxes: list[Box]) -> list[Box]:
    """Shapes with one label and one group id are one instance."""
    instances: dict[Any, list[Box]] = {}
    for box in boxes:
        has_area = box.xyxy[0] < box.xyxy[2] and box.xyxy[1] < box.xyxy[3]
        group = _group_id(box.shapes[0]) if box.shapes and has_area else None
        instances.setdefault(box.id if group is None else (box.label, group), []).append(box)
    return [
        replace(parts[0], xyxy=union(p.xyxy for p in parts), shapes=tuple(p.shapes[0] for p in parts))
        if len(parts) > 1
        else parts[0]
        for parts in instances.values()
    ]


def _fill(draft: Draft) -> None:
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
        return draft.pass_over("Labelme")
    if not isinstance(document["shapes"], list):
        raise ValueError("its shapes are not a list. Save it again in Labelme")
    draft.written = str(document.get("imagePath") or "")
    draft.declared = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    draft.extra = {k: v for k, v in document.items() if k not in _FILE_KEYS and (v or k != "flags")} or None
    for index, record in enumerate(document["shapes"]):
        draft.add_shape(index, decode_shape, record, index)
    draft.image = _find_image(tree, path, draft.written)
    draft.split = tree.split_of(path, draft.image)
    if (embedded := document.get("imageData")) and isinstance(embedded, str):
        if draft.image:
            _scale_to_file(draft)
        else:
            draft.embedded = _embedded_header(path, embedded)
    if any(box.shapes for box in draft.boxes):
        for box in draft.boxes:
            if box.shapes and box.shapes[0].kind == "polygon" and len(set(box.shapes[0].points)) == 2:
                draft.note("two-point-polygon", "warning", f"shape {box.id + 1} ({box.label}) has two points: kept.")
        draft.boxes = join_groups(draft.boxes)
    return None


def _embedded_header(path: str, abridged: str) -> Header:
    try:
        return read_header(path, pybase64.b64decode(abridged))
    except NoduleError:  # its start and end did not tell
        return read_header(path, image_bytes(path, embedded=True))


def _find_image(tree: Tree, path: str, written: str) -> str | None:
    at_path = tree.at_path(os.path.dirname(path), written)
    if at_path and (tree.holds(at_path) or not os.path.isabs(written)):
        return at_path
    return tree.find_image(path, (image_stem(written), stem(path)), written) or at_path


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


def read_file(tree: Tree, options: ReadOptions, path: str) -> Reading:
    return Draft(tree, options, "labelme", path).read(_fill)


def read(tree: Tree, options: ReadOptions) -> Contents:
    return Contents(map_processes(partial(read_file, tree, options), tree.annotations(".json"), "Reading"), {}, [])


def encode_box(box: Box, group_id: int | None = None) -> list[dict[str, Any]]:
    """The entries of `shapes` for one box."""
    records = []
    for shape in box.shapes or (Shape("rectangle", corners(box.xyxy)),):
        extra = shape.extra or {}
        flags = _flags(extra.get("flags")) | {name: True for name in ("difficult", "crowd") if getattr(box, name)}
        # Labelme 5 opens no oriented rectangle, and none opens a polygon or a line without enough points.
        kind = "polygon" if shape.kind == "oriented_rectangle" else shape.kind
        points = corners(bounds(shape.points)) if kind == "rectangle" else shape.points
        if len(points) != {"line": 2, "point": 1}.get(kind, len(points)):
            kind = "linestrip" if len(points) > 1 else "point"
        record = {"label": box.label, "points": points, "group_id": None, "description": "", "shape_type": kind}
        records.append(record | extra | {"group_id": group_id, "flags": flags, "mask": shape.mask})
    return records


def encode_boxes(boxes: Iterable[Box], width: int, height: int) -> list[dict[str, Any]]:
    boxes = [box if _shapes_agree(box, width, height) else replace(box, shapes=()) for box in boxes]
    own = [_group_id(box.shapes[0]) if box.shapes else None for box in boxes]
    fresh = itertools.count(1 + max((group for group in own if isinstance(group, int)), default=-1))
    records, used = [], set()
    for box, group in zip(boxes, own, strict=True):
        # Two boxes with one label and one id would be read back as one.
        if isinstance(group, str) or (box.label, group) in used or (group is None and len(box.shapes) > 1):
            group = next(fresh)
        if group is not None:
            used.add((box.label, group))
        records += encode_box(box, group)
    return records


def _shapes_agree(box: Box, width: int, height: int) -> bool:
    """Labelme stores no box, so a polygon that would give another one is written as the rectangle."""
    if not box.shapes:
        return True
    drawn = clip(union(map(shape_bounds, box.shapes)), width, height)
    return same_place(drawn, box.xyxy, _AGREEMENT_PX)


def encode(sample: Sample, image_path: str, shapes: list[dict[str, Any]] | None = None) -> bytes:
    extra = sample.extra or {}
    document = {
        "version": VERSION,
        "flags": _flags(extra.get("flags")),
        "shapes": encode_boxes(sample.boxes, sample.width, sample.height) if shapes is None else shapes,
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": sample.height,
        "imageWidth": sample.width,
    }
    return msgspec.json.format(msgspec.json.encode(document | {k: v for k, v in extra.items() if k not in document}))


def image_folder(split: str) -> str:
    return split


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    return f"{sample.split}/{stem(sample.name)}.json", encode(sample, sample.name.rpartition("/")[2])


def write_index(dataset: Dataset, folder: Path) -> None:
    """The class list, for Labelme's `--labels`."""
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in dataset.classes), encoding="utf-8")
