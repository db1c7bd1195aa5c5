"""`merged.json`: each image as it came back when it was last applied, so that only later edits count."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.differences import differences
from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.converters.class_names import spellings
from nodule_data.dataset.model import Box, Sample
from nodule_data.system import records

MERGED = "merged.json"


class _Merged(Struct, omit_defaults=True):
    sent: str  # a digest: this holds only for an image that was sent with the same boxes
    boxes: tuple[Box, ...]
    hard: bool = False
    good: bool = False


class _State(records.Record, tag="merged"):
    batch: str
    images: dict[str, _Merged]


class Pending(NamedTuple):
    image: ImageEdits  # `sent` as it came back last time
    hard: bool | None  # its new verdict as a hard example, if it has one


def _digest(sample: Sample) -> str:
    return hashlib.sha256(msgspec.json.encode([(b.id, b.label, b.xyxy) for b in sample.boxes])).hexdigest()[:16]


def _images(data: bytes | None, path: Path, batch: str) -> dict[str, _Merged]:
    state = records.decode(data, _State, path) if data else None
    return state.images if state and state.batch == batch else {}


def merged_boxes(stores: Iterable[Path], batch: str) -> dict[str, tuple[Box, ...]]:
    """By image: the boxes that were applied from `stores`. The last store that has an image counts."""
    states = (_images(read_if_there(store / MERGED), store / MERGED, batch) for store in stores)
    return {name: image.boxes for images in states for name, image in images.items()}


def unapplied(edits: Edits, store: Path) -> tuple[list[Pending], Rewrite]:
    """The images with something left to merge, and the record that they have been merged."""
    path = store / MERGED
    old = read_if_there(path)
    merged = _images(old, path, edits.batch)
    labels = Counter(box.label for image in edits.images for box in image.boxes)
    spelt = spellings(labels, edits.dataset.classes, {})
    pending = []
    for image in edits.images:
        boxes = tuple(
            box if spelt[box.label] == box.label else replace(box, label=spelt[box.label]) for box in image.boxes
        )
        name, digest = image.sent.name, _digest(image.sent)
        last = merged.get(name)
        if last is None or last.sent != digest:
            last = _Merged(digest, edits.applied_elsewhere.get(name, image.sent.boxes))
        if differences(last.boxes, boxes) or image.hard != last.hard or image.good > last.good:
            now = replace(image, sent=replace(image.sent, boxes=last.boxes), boxes=boxes)
            pending.append(Pending(now, None if image.hard == last.hard else image.hard))
            merged[name] = _Merged(digest, boxes, image.hard, image.good)
    return pending, Rewrite(path, old, records.encode(_State(edits.batch, merged), indent=False))
