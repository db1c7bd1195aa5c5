"""COCO: one JSON file a split."""

import math
import os
import re
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from nodule_data.converters.coco.corners import sign_of_corners
from nodule_data.converters.coco.crowds import single_defects
from nodule_data.converters.coco.document import Annotation, Document, Image, Loaded, load
from nodule_data.converters.coco.other_tasks import instances_file, read_other_tasks
from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.listed_images import split_in_name
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.converters.unread_fields import judge_field
from nodule_data.dataset.geometry import box_iou, clip, same_place, shape_bounds, turned_rectangle, union
from nodule_data.dataset.model import IGNORED, UNSPLIT, XYXY, Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_processes

SIZE_MODE, _CORNER_MODE = 1, 0  # Detectron2's `BoxMode`
_MODES = {"0": _CORNER_MODE, "XYXY_ABS": _CORNER_MODE, "1": SIZE_MODE, "XYWH_ABS": SIZE_MODE}
# A box contradicts its outline if they overlap by less than this, and by more than rounding.
_AGREEMENT_IOU, _AGREEMENT_PX = 0.5, 4


def decode_annotation(record: Annotation, index: int, label: str | None, size: tuple[int, int] | None) -> Box:
    """One annotation, unclipped. `size` is the image's, which a mask needs."""
    if record.ignore and record.iscrowd:
        label = IGNORED
    if label is None:
        raise ValueError(f"its category_id {record.category_id!r} is not among the categories")
    shapes = _decode_segmentation(record.segmentation, size) if record.segmentation else ()
    if record.bbox and (not shapes or record.bbox != [0, 0, 0, 0]):
        xyxy = _decode_bbox(record)
        # CVAT writes a turned box upright, with its angle in degrees. An outline is turned already.
        if not shapes and isinstance(record.attributes, dict):
            (degrees,) = finite([record.attributes.get("rotation") or 0])
            if degrees % 360:
                shapes = (turned_rectangle(xyxy, math.radians(degrees)),)
                xyxy = shape_bounds(shapes[0])
    elif shapes:
        xyxy = union(map(shape_bounds, shapes))
    else:
        raise ValueError("it has neither bbox nor segmentation")
    crowd = bool(record.iscrowd or record.ignore)
    return Box(label_of(label), xyxy, index, shapes, bool(record.difficult), crowd, record.score)


def _decode_bbox(record: Annotation) -> XYXY:
    mode = SIZE_MODE if record.bbox_mode is None else _MODES.get(str(record.bbox_mode).removeprefix("BoxMode."))
    if mode is None:
        raise ValueError(f"its bbox_mode {record.bbox_mode!r:.40} is not 0, for corners, or 1, for a corner and a size")
    if not isinstance(record.bbox, list) or len(record.bbox) != 4:
        raise ValueError("its bbox is not [x, y, width, height]")
    x, y, a, b = finite(record.bbox)
    if mode == _CORNER_MODE:
        if a < x or b < y:
            raise ValueError("its bbox_mode says that its bbox is two corners, but the second lies before the first")
        return x, y, a, b
    xyxy = x, y, round(x + a, 9), round(y + b, 9)
    return xyxy if a >= 0 and b >= 0 else union([xyxy])


def _decode_segmentation(segmentation: Any, size: tuple[int, int] | None) -> tuple[Shape, ...]:
    if isinstance(segmentation, dict):
        from nodule_data.dataset.masks import from_rle

        mask = from_rle(segmentation, *size) if size else None
        return (mask,) if mask else ()
    if not isinstance(segmentation, list):
        raise ValueError("its segmentation is neither polygons nor a mask")
    rings = segmentation if all(isinstance(ring, list) for ring in segmentation) else [segmentation]
    flat = [finite(ring) for ring in rings if len(ring) >= 6]
    return tuple(Shape("polygon", tuple(zip(ring[::2], ring[1::2], strict=False))) for ring in flat)


class _File(Struct):
    """What the images of one COCO file share."""

    path: str
    split: str
    folders: list[str]  # where a `file_name` may start
    labels: dict[str, str]
    has_annotations: bool
    in_other_tasks: dict[str, str] = {}  # by `file_name`: the file of another task that labels it


class _Listed(NamedTuple):
    image: Image
    records: list[Annotation]
    fields: list[tuple[str, str]]  # the unknown ones, of an image with no annotations


def _fill(file: _File, listed: _Listed, draft: Draft) -> None:
    tree, (image, records, draft.fields) = draft.tree, listed
    draft.place, draft.written, draft.coco_id = f"{image.file_name}: ", image.file_name, image.id
    draft.declared = declared_size(image.width, image.height)
    draft.shape_count, draft.labelled = len(records), file.has_annotations
    at_paths = (tree.at_path(folder, image.file_name) for folder in file.folders)
    draft.image = next(filter(None, at_paths), None) or tree.find_image(
        file.path, [image_stem(image.file_name)], image.file_name, f"{stem(file.path).rpartition('_')[2]}/{file.split}"
    )
    draft.split = tree.split_of(draft.image) if draft.image and file.split == UNSPLIT else file.split
    size = draft.header[:2]
    draft.shape_count = 0
    for index, record in enumerate(records):
        draft.add_shape(index, decode_annotation, record, index, file.labels.get(str(record.category_id)), size)
    for box in draft.boxes:
        if box.shapes and not _agrees_with_outline(box, *size):
            message = f"shape {box.id + 1} ({box.label}): its bbox and its outline differ widely. The bbox is used."
            draft.note("box-differs", "warning", message)
    if other := file.in_other_tasks.get(image.file_name):
        draft.doubts.append(f"is labelled in {other}, which is not read")


def _agrees_with_outline(box: Box, width: int, height: int) -> bool:
    given, drawn = (clip(xyxy, width, height) for xyxy in (box.xyxy, union(map(shape_bounds, box.shapes))))
    return same_place(given, drawn, _AGREEMENT_PX) or box_iou(given, drawn) >= _AGREEMENT_IOU


def _read_image(tree: Tree, options: ReadOptions, file: _File, listed: _Listed) -> Reading:
    return Draft(tree, options, "coco", file.path).read(partial(_fill, file, listed))


def _describe(path: str, document: Document, tree: Tree) -> _File:
    words = re.split(r"[-_. ]", stem(path))
    split = split_in_name(path) or tree.split_of(path)
    here = os.path.dirname(path)
    above = os.path.dirname(here) if here != tree.root else here
    own = (stem(path).removeprefix("instances_"), words[-1], split)
    bases = (here, os.path.join(here, "images"), above, os.path.join(above, "images"))
    folders = [*(os.path.join(base, name) for base in bases for name in own), *bases, tree.root]
    labels = {str(category.id): str(category.name) for category in document.categories}
    folders = [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
    return _File(path, split, folders, labels, document.annotations is not None)


def read(tree: Tree, options: ReadOptions) -> Contents:
    used: list[str] = []
    contents = Contents([], {}, [], used)
    paths = tree.annotations(".json")
    for path in paths:
        if (instances := instances_file(path)) and instances in paths:
            used.append(path)
        elif loaded := load(path, tree, options.encoding):
            _read_document(tree, options, path, loaded, contents)
            used.append(path)
    return contents


def _read_document(tree: Tree, options: ReadOptions, path: str, loaded: Loaded, contents: Contents) -> None:
    document = loaded.document
    name, file, records = tree.name(path), _describe(path, document, tree), document.annotations or []
    if not document.is_ours and (sign := sign_of_corners(document)):
        raise NoduleError(
            f"{path}: its boxes seem to be two corners, not [x, y, width, height]: {sign}. Export it again, or add "
            '"bbox_mode": 0 to each annotation for corners, or "bbox_mode": 1 for a corner and a size.'
        )
    file.in_other_tasks, findings = read_other_tasks(tree, path, options.encoding)
    contents.findings.extend(findings)
    for field, text in loaded.unknown:
        if judged := judge_field(field, text):
            contents.findings.append(Finding("unread-field", judged[0], name, judged[1]))
    for key in _class_ids(document):
        contents.categories.setdefault(int(key), file.labels[key])
    if document.annotations == [] and document.images and not document.is_ours:
        message = f"has no shapes, so its {len(document.images):,} images count as free of defects. Is it labelled?"
        contents.findings.append(Finding("no-shapes", "warning", name, message))
    if not document.is_ours:
        contents.findings.extend(single_defects(document, name))
    by_image = defaultdict(list)
    for record in records:
        by_image[str(record.image_id)].append(record)
    ids = [str(image.id) for image in document.images]
    if len(set(ids)) < len(ids):
        raise NoduleError(f"{path}: two images share an id, so their boxes cannot be told apart. Export it again.")
    items = []
    for place, (key, image) in enumerate(zip(ids, document.images, strict=True)):
        own = by_image.pop(key, [])
        items.append(_Listed(image, own, [] if own else loaded.unknown_of_image(place)))
    for key, lost in by_image.items():
        message = f"{len(lost)} annotations have image_id {key}, which no image has. Export it again."
        contents.findings.append(Finding("missing-image", "error", name, message, len(lost)))
    contents.readings.extend(map_processes(partial(_read_image, tree, options, file), items, f"Reading {name}"))


def _class_ids(document: Document) -> list[str]:
    """The ids that are numbers. A category that only stands above others, as Roboflow's first does, is no class."""
    parents = {c.supercategory for c in document.categories if isinstance(c.supercategory, str)}
    dummies = {str(c.id) for c in document.categories if c.name in parents and c.supercategory != c.name}
    if dummies:
        dummies -= {str(record.category_id) for record in document.annotations or ()}
    keys = (str(category.id) for category in document.categories)
    return [key for key in keys if key not in dummies and re.fullmatch(r"-?\d{1,18}", key)]
