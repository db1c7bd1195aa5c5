"""COCO: one JSON file a split."""

import math
import os
import re
from collections import defaultdict
from functools import partial
from typing import Any

from msgspec import Struct

from nodule_data.converters.coco.crowds import single_defects
from nodule_data.converters.coco.document import Annotation, Document, Image, load
from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.listed_images import split_in_name
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.converters.unread_fields import judge_field
from nodule_data.dataset.geometry import shape_bounds, turned_rectangle, union
from nodule_data.dataset.model import IGNORED, UNSPLIT, Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_processes

# The official set lists its images again for each other task.
_OTHER_TASK = re.compile(r"(captions|person_keypoints|stuff|panoptic|image_info)(?=_)")


def decode_annotation(record: Annotation, index: int, label: str | None, size: tuple[int, int] | None) -> Box:
    """One annotation, unclipped. `size` is the image's, which a mask needs."""
    if record.ignore and record.iscrowd:
        label = IGNORED
    if label is None:
        raise ValueError(f"its category_id {record.category_id!r} is not among the categories")
    shapes = _decode_segmentation(record.segmentation, size) if record.segmentation else ()
    if record.bbox and (not shapes or record.bbox != [0, 0, 0, 0]):
        if not isinstance(record.bbox, list) or len(record.bbox) != 4:
            raise ValueError("its bbox is not [x, y, width, height]")
        x, y, width, height = finite(record.bbox)
        x1, y1 = round(x + width, 9), round(y + height, 9)
        xyxy = (x, y, x1, y1) if width >= 0 and height >= 0 else union([(x, y, x1, y1)])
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


def _fill(file: _File, image: Image, records: list[Annotation], draft: Draft) -> None:
    tree = draft.tree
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


def _read_image(tree: Tree, options: ReadOptions, file: _File, item: tuple[Image, list[Annotation]]) -> Reading:
    return Draft(tree, options, "coco", file.path).read(partial(_fill, file, *item))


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
        folder, name = os.path.split(path)
        if _OTHER_TASK.match(name) and os.path.join(folder, _OTHER_TASK.sub("instances", name, count=1)) in paths:
            message = "belongs to another of COCO's tasks: passed over."
            contents.findings.append(Finding("not-annotation", "info", tree.name(path), message))
            used.append(path)
        elif loaded := load(path, tree, options.encoding):
            _read_document(tree, options, path, *loaded, contents)
            used.append(path)
    return contents


def _read_document(
    tree: Tree, options: ReadOptions, path: str, document: Document, unknown: list[tuple[str, str]], contents: Contents
) -> None:
    name, file, records = tree.name(path), _describe(path, document, tree), document.annotations or []
    for field, text in unknown:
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
    items = [(image, by_image.pop(key, [])) for key, image in zip(ids, document.images, strict=True)]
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
