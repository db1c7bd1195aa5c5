"""`nodule-data.json`: where each image of an output came from."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.dataset.model import UNSPLIT, Dataset, Intensity, Origin, Sample, Source
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST
from nodule_data.system.records import Record, folder_kind, load
from nodule_data.system.stored_paths import StoredPath

UNKNOWN_ID = -1


class Entry(Struct, gc=False, omit_defaults=True):
    source: Origin
    split: str
    boxes: int
    ids: tuple[int, ...] | None = None  # the boxes' ids, unless they simply count up
    group: str | None = None
    fold: int | None = None
    digest: str | None = None  # of the image as it was written


class Manifest(Record, tag="dataset"):
    format: str
    classes: tuple[str, ...]
    recipe: dict[str, Any]
    intensity: Intensity | None
    originals: dict[StoredPath, Source]
    images: dict[str, Entry]  # by path below the folder


_NOT_DATASETS = {
    "run": "is a run, not a dataset. Give the folder that it was trained on.",
    "fixes": "holds fixes and suggestions, not a dataset. Run `nodule-data apply` on it.",
    "demo": "is the demo's folder. Give the folder `plates` or `run` inside it.",
    "ablation": "holds the runs of an ablation, not a dataset. Give the folder that they were trained on.",
}


def load_manifest(root: str) -> Manifest | None:
    """None if this tool did not make the folder. Its other kinds of folder are not datasets."""
    kind = folder_kind(root)
    if kind in _NOT_DATASETS:
        raise NoduleError(f"{root}: {_NOT_DATASETS[kind]}")
    return load(Path(root, MANIFEST), Manifest) if kind else None


def describe(dataset: Dataset) -> Manifest:
    images = {}
    for sample in dataset.samples:
        ids = tuple([box.id for box in sample.boxes])
        own = None if ids == tuple(range(len(ids))) else ids
        images[sample.name] = Entry(
            sample.origin, sample.split, len(ids), own, sample.group, sample.fold, sample.digest
        )
    return Manifest(dataset.format, dataset.classes, dataset.recipe, dataset.intensity, dataset.originals, images)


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
