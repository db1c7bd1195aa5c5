"""`merged.json`: each image as it came back when it was last applied, so that only later edits count.

The record travels with its folder of fixes, but it is about one copy of the source. For any other copy it counts only
where the labels there bear it out.
"""

import hashlib
import os
import platform
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.differences import differences
from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.hard_examples import hard_samples
from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.annotation.merge import merge
from nodule_data.annotation.originals import read_originals
from nodule_data.converters.class_names import spellings
from nodule_data.dataset.model import Box, Sample
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.own_work import digest_of

MERGED = "merged.json"


class _Merged(Struct, omit_defaults=True):
    sent: str  # a digest: this holds only for an image that was sent with the same boxes
    boxes: tuple[Box, ...]
    hard: bool = False
    good: bool = False
    place: str = ""  # the `_place` of the source that it was applied to


class _State(records.Record, tag="merged"):
    batch: str
    images: dict[str, _Merged]


class Pending(NamedTuple):
    image: ImageEdits  # `sent` as it came back last time
    hard: bool | None  # its new verdict as a hard example, if it has one
    record: _Merged  # of it, once it is merged


def _digest(sample: Sample) -> str:
    return hashlib.sha256(msgspec.json.encode([(b.id, b.label, b.xyxy) for b in sample.boxes])).hexdigest()[:16]


def _images(data: bytes | None, path: Path, batch: str) -> dict[str, _Merged]:
    state = records.decode(data, _State, path) if data else None
    return state.images if state and state.batch == batch else {}


def _place(root: str) -> str | None:
    """The same for a folder after it was renamed, and another for each copy of it. None if it cannot be told."""
    with suppress(OSError):
        if (status := os.stat(root)).st_ino:
            return digest_of(f"{platform.node()} {status.st_dev} {status.st_ino}".encode())
    return None


def _places(edits: Edits) -> dict[str, str | None]:
    return {root: _place(root) for root in {image.sent.origin.root for image in edits.images}}


def _standing(edits: Edits, store: Path) -> dict[str, _Merged]:
    """The records in `store` that are true of the sources which `edits` lead to."""
    merged, places = _images(read_if_there(store / MERGED), store / MERGED, edits.batch), _places(edits)
    standing, elsewhere = {}, []
    for sent in (image.sent for image in edits.images):
        if (last := merged.get(sent.name)) and last.sent == _digest(sent):
            if last.place == places[sent.origin.root]:
                standing[sent.name] = last
            else:
                elsewhere.append(ImageEdits(sent, last.boxes, last.hard, last.good))
    return standing | {name: merged[name] for name in _in_sources(replace(edits, images=tuple(elsewhere)))}


def _in_sources(edits: Edits) -> list[str]:
    """The names of the images whose every edit the sources have."""
    try:
        originals = read_originals(edits.dataset, (replace(image.sent, boxes=image.boxes) for image in edits.images))
    except NoduleError:  # a source that is gone bears nothing out
        return []
    now = [originals[image.sent.origin.root].samples.get(image.sent.origin.name) for image in edits.images]
    hard = {sample.origin.photograph for sample in hard_samples(list(filter(None, now)))}
    names = []
    for image, original in zip(edits.images, now, strict=True):
        if original is None or (image.good and not original.origin.annotation):
            continue
        changes, findings = merge(original, [image])
        conflicts = any(finding.severity == "error" for finding in findings)
        if not (changes or conflicts) and (original.origin.photograph in hard or not image.hard):
            names.append(image.sent.name)
    return names


def merged_boxes(edits: Edits, stores: Iterable[Path]) -> dict[str, tuple[Box, ...]]:
    """By image: the boxes that were applied from `stores`. The last store that has an image counts."""
    return {name: image.boxes for store in stores for name, image in _standing(edits, store).items()}


def unapplied(edits: Edits, store: Path) -> list[Pending]:
    """The images with something left to merge."""
    merged, places = _standing(edits, store), _places(edits)
    labels = Counter(box.label for image in edits.images for box in image.boxes)
    spelt = spellings(labels, edits.dataset.classes, {})
    pending = []
    for image in edits.images:
        boxes = tuple(
            box if spelt[box.label] == box.label else replace(box, label=spelt[box.label]) for box in image.boxes
        )
        name, digest = image.sent.name, _digest(image.sent)
        last = merged.get(name) or _Merged(digest, edits.applied_elsewhere.get(name, image.sent.boxes))
        if differences(last.boxes, boxes) or image.hard != last.hard or image.good > last.good:
            now = replace(image, sent=replace(image.sent, boxes=last.boxes), boxes=boxes)
            record = _Merged(digest, boxes, image.hard, image.good, places[image.sent.origin.root] or "")
            pending.append(Pending(now, None if image.hard == last.hard else image.hard, record))
    return pending


def record_merged(done: Iterable[Pending], store: Path, batch: str) -> Rewrite:
    old = read_if_there(path := store / MERGED)
    merged = _images(old, path, batch) | {item.image.sent.name: item.record for item in done}
    return Rewrite(path, old, records.encode(_State(batch, merged), indent=False))
