"""`nodule-data.json`: where each image of an output came from."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.dataset.model import UNSPLIT, Dataset, Intensity, Origin, Sample
from nodule_data.dataset.stored import Stored

UNKNOWN_ID = -1


class Entry(Struct, gc=False, omit_defaults=True):
    source: Origin
    split: str
    boxes: int
    ids: tuple[int, ...] | None = None  # the boxes' ids, unless they simply count up
    group: str | None = None
    fold: int | None = None


class Manifest(Stored):
    format: str
    classes: tuple[str, ...]
    recipe: dict[str, Any]
    intensity: Intensity | None
    images: dict[str, Entry]  # by path below the folder


def describe(dataset: Dataset) -> Manifest:
    images = {}
    for sample in dataset.samples:
        ids = tuple(box.id for box in sample.boxes)
        own = None if ids == tuple(range(len(ids))) else ids
        images[sample.name] = Entry(sample.origin, sample.split, len(ids), own, sample.group, sample.fold)
    return Manifest(dataset.format, dataset.classes, dataset.recipe, dataset.intensity, images)


def restore(sample: Sample, entry: Entry) -> Sample:
    """A sample read from an output, with what the format could not hold. The files still have the last word."""
    ids = entry.ids or range(entry.boxes)
    boxes = sample.boxes
    if len(boxes) != entry.boxes:  # edited since, so no position can be trusted
        boxes = tuple(replace(box, id=UNKNOWN_ID) for box in boxes)
    elif any(box.id != id for box, id in zip(boxes, ids, strict=True)):
        boxes = tuple(replace(box, id=id) for box, id in zip(boxes, ids, strict=True))
    split = entry.split if sample.split == UNSPLIT else sample.split
    return replace(sample, boxes=boxes, split=split, origin=entry.source, group=entry.group, fold=entry.fold)
