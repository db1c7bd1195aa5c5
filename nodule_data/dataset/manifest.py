"""`nodule-data.json`: where each image of an output came from, and what was written."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodule_data.dataset.model import Box, Dataset, Intensity, Origin, Placed, Sample, Source
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST
from nodule_data.system.own_work import digest_of, digest_of_file, files_in
from nodule_data.system.records import Record, encode, folder_kind, load
from nodule_data.system.stored_paths import StoredPath, to_relative

_BATCH = 1000


class Entry(Struct, gc=False, omit_defaults=True):
    source: Origin  # on the disk, only the first entry of a photograph has its signature
    split: str
    boxes: int
    ids: tuple[int, ...] | None = None  # the boxes' ids, unless they simply count up
    group: str | None = None
    fold: int | None = None
    labels: str | None = None  # the boxes' `labels_digest`
    size: tuple[int, int] = (1, 1)  # format version 1 has none
    crowds: tuple[Box, ...] = ()  # where the format cannot hold them. The fields above count the other boxes


class Manifest(Record, tag="dataset"):
    format: str
    classes: tuple[str, ...]
    recipe: dict[str, Any]
    intensity: Intensity | None
    originals: dict[StoredPath, Source]
    images: dict[str, Entry]  # by path below the folder
    files: dict[str, str] | None = None  # the digest of every file that was written; format version 1 has none
    history: tuple[Placed, ...] = ()


class _Entries(Struct):
    images: dict[str, Entry]


_NOT_DATASETS = {
    "run": "is a run, not a dataset. Give the folder that it was trained on.",
    "fixes": "holds fixes and suggestions, not a dataset. Run `nodule-data apply` on it.",
    "labelling": "holds the work of `label`, not a dataset. The labels are beside the photographs.",
    "demo": "is the demo's folder. Give the folder `plates` or `run` inside it.",
    "ablation": "holds the runs of an ablation, not a dataset. Give the folder that they were trained on.",
}


def load_manifest(root: str) -> Manifest | None:
    """None if this tool did not make the folder. Its other kinds of folder are not datasets."""
    kind = folder_kind(root)
    if kind in _NOT_DATASETS:
        raise NoduleError(f"{root}: {_NOT_DATASETS[kind]}")
    if not kind:
        return None
    record = load(Path(root, MANIFEST), Manifest)
    signatures: dict[tuple[str, str], bytes | None] = {}
    for entry in record.images.values():
        signature = signatures.setdefault(entry.source.photograph, entry.source.signature)
        if signature and not entry.source.signature:
            entry.source = replace(entry.source, signature=signature)
    return record


def save_manifest(folder: Path, dataset: Dataset, digests: dict[str, str], holds_crowds: bool) -> None:
    """Describe a finished output, in its staged folder. `digests` are those of its files that are known already."""
    files = {name: digests.get(name) or digest_of_file(path) for name, path in sorted(files_in(folder))}
    originals = {root: source for root, source in dataset.originals.items() if root not in dataset.sources}
    record = Manifest(
        dataset.format, dataset.classes, dataset.recipe, dataset.intensity, originals, {}, files, dataset.history
    )
    # The entries are written a batch at a time: those of a million tiles take gigabytes.
    head, _, tail = encode(record, indent=False, folder=folder).partition(b'"images":{}')
    with open(folder / MANIFEST, "wb") as file:
        file.write(head + b'"images":{')
        named = _named_entries(dataset.samples, holds_crowds)
        for start in range(0, len(dataset.samples), _BATCH):
            batch = _Entries(dict(islice(named, _BATCH)))
            entries = to_relative(batch, os.path.realpath(folder)).images
            file.write((b"," if start else b"") + msgspec.json.encode(entries)[1:-1])
        file.write(b"}" + tail)


def _named_entries(samples: Iterable[Sample], holds_crowds: bool) -> Iterator[tuple[str, Entry]]:
    """A signature is most of an entry, so a photograph's other tiles and flips do not repeat it."""
    signatures: dict[tuple[str, str], bytes | None] = {}
    for sample in samples:
        entry, origin = _entry(sample, holds_crowds), sample.origin
        if origin.signature and signatures.get(origin.photograph) == origin.signature:
            entry.source = replace(origin, signature=None)
        signatures.setdefault(origin.photograph, origin.signature)
        yield sample.name, entry


def _entry(sample: Sample, holds_crowds: bool) -> Entry:
    boxes = tuple(sample.boxes if holds_crowds else without_crowds(sample).boxes)
    ids = tuple([box.id for box in boxes])
    own = None if ids == tuple(range(len(ids))) else ids
    labels, size = labels_digest(boxes), (sample.width, sample.height)
    crowds = () if holds_crowds else tuple(box for box in sample.boxes if box.crowd)
    return Entry(sample.origin, sample.split, len(ids), own, sample.group, sample.fold, labels, size, crowds)


def without_crowds(sample: Sample) -> Sample:
    return replace(sample, boxes=tuple(box for box in sample.boxes if not box.crowd))


def labels_digest(boxes: Iterable[Box]) -> str:
    """Changes when a class, a box or an outline does, by more than writing it out rounds it."""
    rows: list[object] = []
    for box in boxes:
        x0, y0, x1, y1 = box.xyxy
        corners = int(x0 + 0.5), int(y0 + 0.5), int(x1 + 0.5), int(y1 + 0.5)
        rows.append((box.label, corners))
        for shape in box.shapes:
            if shape.kind == "polygon":
                rows.append([(int(x + 0.5), int(y + 0.5)) for x, y in shape.points])
    return digest_of(msgspec.msgpack.encode(rows))
