"""Edit COCO files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from nodule_data.converters.coco.document import Annotation, Id
from nodule_data.converters.coco.reader import SIZE_MODE, decode_annotation
from nodule_data.converters.coco.writer import encode_annotation
from nodule_data.converters.edits.changes import DECIMALS, ImageChanges, find_name
from nodule_data.converters.edits.json_text import Container, escape
from nodule_data.converters.edits.shapes import reshape
from nodule_data.converters.edits.target import Target
from nodule_data.dataset.model import Box, Sample
from nodule_data.system.findings import NoduleError


class _Ids(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None


def edit(target: Target, images: Sequence[ImageChanges]) -> None:
    by_file = defaultdict(list)
    for image in images:
        home = image.sample if image.sample.origin.annotation else target.neighbour(image.sample)
        if home is None:
            raise NoduleError(f"{target.path}: has no COCO file to list {image.sample.name} in.")
        by_file[home.origin.annotation or ""].append((image, home))
    # Training tools need one category table in all splits, so a new class goes into every file, under one id.
    labels = {after.label for image in images for before, after in image.changes if after}
    files = {path: _File(target, path) for path in by_file}
    if any(file.category(label) is None for label in labels for file in files.values()):
        paths = {sample.origin.annotation for sample in target.dataset.samples if sample.origin.annotation}
        files |= {path: _File(target, path) for path in sorted(paths - files.keys())}
        known = [pair for file in files.values() for pair in file.names]
        for label in sorted(labels):
            if (key := find_name(label, known)) is None:
                known.append((key := _next_id(key for key, _ in known), label))
            for file in files.values():
                file.declare(label, key)
    for path, file in files.items():
        file.edit(by_file.get(path, []))
        target.files.write(path, str(file.document), escape)


def _next_id(used: Iterable[Any]) -> Id:
    """One past the highest, as text where the file's ids are text."""
    ids = list(used)
    number = 1 + max((int(key) for key in ids if str(key).isdecimal()), default=0)
    return str(number) if ids and all(isinstance(key, str) for key in ids) else number


class _File:
    def __init__(self, target: Target, path: str) -> None:
        self.document = Container(target.files.read(path))
        self.names = [(category["id"], str(category["name"])) for category in self.document["categories"]]

    def category(self, label: str) -> Id | None:
        return find_name(label, self.names)

    def declare(self, label: str, key: Id) -> None:
        if self.category(label) is not None:
            return
        if key in dict(self.names):
            key = _next_id(dict(self.names))
        categories = self.document.open("categories")
        parent = {"supercategory": ""} if len(categories) and "supercategory" in categories[-1] else {}
        categories.append({"id": key, "name": label} | parent)
        self.document["categories"] = categories
        self.names.append((key, label))

    def edit(self, images: list[tuple[ImageChanges, Sample]]) -> None:
        if not images:
            return
        if "annotations" not in self.document:
            self.document["annotations"] = []
        items = self.document.open("annotations")
        rows = msgspec.json.decode(str(items), type=list[_Ids])
        places = defaultdict(list)
        for place, row in enumerate(rows):
            places[str(row.image_id)].append(place)
        next_id, dropped = _next_id(row.id for row in rows), set()
        new_ids = self._list_images([(image.sample, home) for image, home in images if image.sample is not home])
        for (sample, changes), _ in images:
            image_id = new_ids.get(sample.name, sample.origin.coco_id)
            for before, after in changes:
                if before and after:
                    place = places[str(image_id)][before.id]
                    items[place] = self._patched(items[place], sample, before, after)
                elif before:
                    dropped.add(places[str(image_id)][before.id])
                elif after:
                    record = self._record(after, sample, next_id, image_id)
                    if len(items) and "bbox_mode" in items[-1]:
                        record["bbox_mode"] = SIZE_MODE
                    items.append(
                        {key: record[key] for key in (items[-1] if len(items) else ()) if key in record} | record
                    )
                    next_id = _next_id([next_id])
        items.drop(dropped)
        self.document["annotations"] = items

    def _list_images(self, new: list[tuple[Sample, Sample]]) -> dict[str, Any]:
        if not new:
            return {}
        listed, ids = self.document.open("images"), {}
        names = {image["id"]: image["file_name"] for image in self.document["images"]}
        next_id = _next_id(names)
        for sample, home in new:
            name = sample.name
            if os.path.dirname(sample.image) == os.path.dirname(home.image):
                like = names[home.origin.coco_id]
                name = like[: max(like.rfind("/"), like.rfind("\\")) + 1] + os.path.basename(sample.image)
            listed.append({"id": next_id, "file_name": name, "width": sample.width, "height": sample.height})
            ids[sample.name], next_id = next_id, _next_id([next_id])
        self.document["images"] = listed
        return ids

    def _record(self, box: Box, sample: Sample, id: Any, image_id: Any) -> dict[str, Any]:
        record = encode_annotation(box, sample, id, image_id, self.category(box.label))  # type: ignore[arg-type]
        record["bbox"] = [round(float(value), DECIMALS) for value in record["bbox"]]
        return record

    def _patched(self, record: dict[str, Any], sample: Sample, before: Box, after: Box) -> dict[str, Any]:
        annotation = msgspec.convert(record, Annotation, strict=False)
        written = decode_annotation(annotation, before.id, before.label, (sample.width, sample.height))
        box = reshape(written, before, after)
        fresh = self._record(box, sample, 0, 0) | {"difficult": int(after.difficult), "bbox_mode": SIZE_MODE}
        keys = ["category_id"] * (after.label != before.label) + ["difficult"] * (after.difficult != before.difficult)
        if (box.xyxy, box.shapes) != (written.xyxy, written.shapes):
            keys += [
                "bbox",
                *(key for key in ("area", "bbox_mode") if key in record),
                *["segmentation"] * bool(written.shapes or fresh["segmentation"]),
            ]
        return record | {key: fresh[key] for key in keys}
