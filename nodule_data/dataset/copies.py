"""A converted copy, read again. An image that a person added or edited there has that folder as its source."""

import os
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from nodule_data.dataset.identity import file_digest, identify
from nodule_data.dataset.manifest import Entry, Manifest, labels_digest
from nodule_data.dataset.model import IGNORED, UNSPLIT, Sample
from nodule_data.system.own_work import is_link


def restore(samples: Sequence[Sample], record: Manifest, root: str, check_images: bool) -> list[Sample]:
    """The samples read from the output at `root`, with what its format could not hold.

    A photograph's tiles and flips stay together: if one was edited, the folder is the source of them all.
    """
    if check_images and record.files:
        samples = identify(samples)
    entries = _entries(samples, record)
    changes = _Changes(record, root)
    pairs = [(sample, entry) for sample, entry in zip(samples, entries, strict=True) if entry]
    edited = {entry.source.photograph for sample, entry in pairs if changes.edited(sample, entry)}
    restored = []
    for sample, entry in zip(samples, entries, strict=True):
        if entry is not None:
            split = entry.split if sample.split == UNSPLIT else sample.split
            sample = replace(sample, split=split, group=entry.group, fold=entry.fold)
            sample = _taken_over(sample, entry) if entry.source.photograph in edited else _as_written(sample, entry)
            if changes.through_link(sample):
                sample = replace(sample, origin=replace(sample.origin, digest=sample.digest, signature=None))
        restored.append(sample)
    return restored


def _entries(samples: Sequence[Sample], record: Manifest) -> list[Entry | None]:
    """What each image was written as: the one with its content, else the one with its name."""
    files = record.files or {}
    in_place = {sample.name for sample in samples if sample.digest in (None, files.get(sample.name))}
    moved = {files[name]: name for name in record.images if name in files and name not in in_place}
    names = [sample.name if sample.name in in_place else moved.pop(sample.digest or "", None) for sample in samples]
    taken = set(names)
    return [
        record.images.get(name or ("" if s.name in taken else s.name)) for s, name in zip(samples, names, strict=True)
    ]


class _Changes:
    """Tells how an image differs from what was written."""

    def __init__(self, record: Manifest, root: str) -> None:
        self._record, self._files, self._prefix = record, record.files or {}, os.path.join(root, "")
        self._labels = {*record.classes, IGNORED}
        self._file_changed = cache(self._check_file)

    def edited(self, sample: Sample, entry: Entry) -> bool:
        if len(sample.boxes) != entry.boxes or any(box.label not in self._labels for box in sample.boxes):
            return True
        if self._record.files is None:
            return False
        if self._record.images.get(sample.name) is not entry:
            return True
        if self._image_changed(sample) and not is_link(sample.image):
            return True
        annotation = sample.origin.annotation
        return bool(annotation and self._file_changed(annotation)) and labels_digest(sample.boxes) != entry.labels

    def through_link(self, sample: Sample) -> bool:
        """Whether the original was changed, and this image with it."""
        return self._image_changed(sample) and is_link(sample.image)

    def _image_changed(self, sample: Sample) -> bool:
        return sample.digest is not None and self._files.get(sample.name, sample.digest) != sample.digest

    def _check_file(self, path: str) -> bool:
        return file_digest(path) != self._files.get(path.removeprefix(self._prefix).replace(os.sep, "/"))


def _as_written(sample: Sample, entry: Entry) -> Sample:
    ids, boxes = entry.ids or range(entry.boxes), sample.boxes
    if any(box.id != id for box, id in zip(boxes, ids, strict=True)):
        boxes = tuple(replace(box, id=id) for box, id in zip(boxes, ids, strict=True))
    return replace(sample, boxes=boxes + entry.crowds, origin=entry.source)


def _taken_over(sample: Sample, entry: Entry) -> Sample:
    source = entry.source
    group = entry.group or ((source.digest or source.name) if source.transform else None)
    crowds = (replace(box, id=id) for id, box in enumerate(entry.crowds, len(sample.boxes)))
    sample = replace(sample, boxes=(*sample.boxes, *crowds))
    cut_from = source.cut_from or (source.signature if source.transform else None)
    origin = replace(sample.origin, made_from=source.made_from or source.digest, cut_from=cut_from)
    return replace(sample, group=group, origin=origin)
