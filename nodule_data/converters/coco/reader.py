"""COCO: one JSON file a split."""

import os
import re
from collections import defaultdict
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree, image_stem, split_named, stem
from nodule_data.dataset.geometry import shape_bounds, union
from nodule_data.dataset.model import UNSPLIT, Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes, to_utf8

Id = int | str


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id | None = None
    bbox: Any = None
    segmentation: Any = None
    iscrowd: int | bool | None = 0
    difficult: int | bool | None = 0
    score: float | None = None


class _Image(Struct, gc=False):
    id: Id
    file_name: str
    width: Any = None
    height: Any = None


class _Category(Struct):
    id: Id
    name: str | int


class _Outline(Struct):
    images: msgspec.Raw = msgspec.Raw()
    categories: msgspec.Raw = msgspec.Raw()


class _Document(Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[Annotation] = []


def decode_annotation(record: Annotation, index: int, label: str | None, size: tuple[int, int] | None) -> Box:
    """One annotation, unclipped. `size` is the image's, which a mask needs."""
    if label is None:
        raise ValueError(f"its category_id {record.category_id!r} is not among the categories")
    shapes = _decode_segmentation(record.segmentation, size) if record.segmentation else ()
    if record.bbox and (not shapes or record.bbox != [0, 0, 0, 0]):
        if not isinstance(record.bbox, list) or len(record.bbox) != 4:
            raise ValueError("its bbox is not [x, y, width, height]")
        x, y, width, height = finite(record.bbox)
        x1, y1 = round(x + width, 9), round(y + height, 9)
        xyxy = (x, y, x1, y1) if width >= 0 and height >= 0 else union([(x, y, x1, y1)])
    elif shapes:
        xyxy = union(map(shape_bounds, shapes))
    else:
        raise ValueError("it has neither bbox nor segmentation")
    return Box(label_of(label), xyxy, index, shapes, bool(record.difficult), bool(record.iscrowd), record.score)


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


def _fill(file: _File, image: _Image, records: list[Annotation], draft: Draft) -> None:
    tree = draft.tree
    draft.place, draft.written, draft.coco_id = f"{image.file_name}: ", image.file_name, image.id
    draft.declared = declared_size(image.width, image.height)
    draft.shape_count = len(records)
    at_paths = (tree.at_path(folder, image.file_name) for folder in file.folders)
    draft.image = next(filter(None, at_paths), None) or tree.find_image(
        file.path, [image_stem(image.file_name)], image.file_name, f"{stem(file.path).rpartition('_')[2]}/{file.split}"
    )
    draft.split = tree.split_of(draft.image) if draft.image and file.split == UNSPLIT else file.split
    size = draft.header[:2]
    draft.shape_count = 0
    for index, record in enumerate(records):
        draft.add_shape(index, decode_annotation, record, index, file.labels.get(str(record.category_id)), size)


def _read_image(tree: Tree, options: ReadOptions, file: _File, item: tuple[_Image, list[Annotation]]) -> Reading:
    return Draft(tree, options, "coco", file.path).read(partial(_fill, file, *item))


def _load(path: str, tree: Tree, options: ReadOptions) -> _Document | None:
    """None for other JSON. A broken COCO file stops even `--skip-bad`: nothing tells which images it labelled."""
    data = b""
    try:
        data = read_bytes(path)
        data = to_utf8(data, options.encoding)
        try:
            outline: _Outline = decode_json(data, _Outline)
        except msgspec.ValidationError:
            return None
        return decode_json(data, _Document) if outline.images and outline.categories else None
    except ValueError as error:
        if data.strip() and not re.search(rb'"(images|annotations|categories|info)"', data):
            return None
        finding = Finding("bad-annotation", "error", tree.name(path), f"{error}.")
        raise NoduleError(f"{tree.root}: a COCO file cannot be read.", [finding]) from None


def _describe(path: str, document: _Document, tree: Tree) -> _File:
    words = re.split(r"[-_. ]", stem(path))
    split = next(filter(None, map(split_named, words)), None) or tree.split_of(path)
    here = os.path.dirname(path)
    above = os.path.dirname(here) if here != tree.root else here
    own = (stem(path).removeprefix("instances_"), words[-1], split)
    bases = (here, os.path.join(here, "images"), above, os.path.join(above, "images"))
    folders = [*(os.path.join(base, name) for base in bases for name in own), *bases, tree.root]
    labels = {str(category.id): str(category.name) for category in document.categories}
    return _File(path, split, [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)], labels)


def read(tree: Tree, options: ReadOptions) -> Contents:
    contents = Contents([], {}, [])
    for path in tree.annotations(".json"):
        name = tree.name(path)
        if (document := _load(path, tree, options)) is None:
            contents.findings.append(Finding("not-annotation", "info", name, "not a COCO annotation: passed over."))
            continue
        file = _describe(path, document, tree)
        for key, label in file.labels.items():
            if re.fullmatch(r"-?\d{1,18}", key):
                contents.categories.setdefault(int(key), label)
        by_image = defaultdict(list)
        for record in document.annotations:
            by_image[str(record.image_id)].append(record)
        ids = [str(image.id) for image in document.images]
        if len(set(ids)) < len(ids):
            raise NoduleError(f"{path}: two images share an id, so their boxes cannot be told apart. Export it again.")
        items = [(image, by_image.pop(key, [])) for key, image in zip(ids, document.images, strict=True)]
        for key, records in by_image.items():
            message = f"{len(records)} annotations have image_id {key}, which no image has. Export it again."
            contents.findings.append(Finding("missing-image", "error", name, message, len(records)))
        contents.readings.extend(map_processes(partial(_read_image, tree, options, file), items, f"Reading {name}"))
    return contents
