"""Write Labelme files, as `<split>/<stem>.json` beside the image."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from nodule_data.converters.labelme.reader import MADE_BY, clean_flags, group_id_of
from nodule_data.converters.tree import stem
from nodule_data.converters.verdicts import doubtful_tags
from nodule_data.dataset.geometry import bounds, clip, corners, same_place, shape_bounds, union
from nodule_data.dataset.model import Box, Dataset, Sample, Shape

VERSION = "5.5.0"
_AGREEMENT_PX = 1.5  # COCO tools round boxes to whole pixels and leave polygons as drawn


def encode_box(box: Box, group_id: int | None = None) -> list[dict[str, Any]]:
    """The entries of `shapes` for one box."""
    records = []
    for shape in box.shapes or (Shape("rectangle", corners(box.xyxy)),):
        extra = shape.extra or {}
        flags = clean_flags(extra.get("flags")) | {name: True for name in ("difficult", "crowd") if getattr(box, name)}
        # Labelme 5 opens no oriented rectangle, and none opens a polygon or a line without enough points.
        kind = "polygon" if shape.kind == "oriented_rectangle" else shape.kind
        points = corners(bounds(shape.points)) if kind == "rectangle" else shape.points
        if len(points) != {"line": 2, "point": 1}.get(kind, len(points)):
            kind = "linestrip" if len(points) > 1 else "point"
        record = {"label": box.label, "points": points, "group_id": None, "description": "", "shape_type": kind}
        if box.made_by:
            record[MADE_BY] = msgspec.to_builtins(box.made_by)
        records.append(record | extra | {"group_id": group_id, "flags": flags, "mask": shape.mask})
    return records


def encode_boxes(boxes: Iterable[Box], width: int, height: int) -> list[dict[str, Any]]:
    boxes = [box if _shapes_agree(box, width, height) else replace(box, shapes=()) for box in boxes]
    own = [group_id_of(box.shapes[0]) if box.shapes else None for box in boxes]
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
    flags = clean_flags(extra.get("flags"))
    if sample.labelled and not sample.boxes:  # such as a bare tile: the flags of its photograph would cast doubt on it
        flags |= dict.fromkeys(doubtful_tags(flags), False)
    document = {
        "version": VERSION,
        "flags": flags,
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
