"""A review's verdicts as files, which move with the project. The database only shows them, and can be made again.

A run keeps them in its `review` folder, and a dataset in `.nodule-data/review`. Nothing is written until the first
verdict. Each image with marks has a file of its own, so a verdict costs one small write.
"""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bson import ObjectId
from filelock import FileLock

from nodule_data.converters.edits.changes import Change
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.review_app import marks, schema
from nodule_data.review_app.database import review_folder
from nodule_data.review_app.schema import EFFECT, FORMER_CLASS, OUTLINE, PROPOSAL_FIELDS, TRUTH, Document
from nodule_data.runs.run import Run, is_run
from nodule_data.system import records
from nodule_data.system.held_files import delete_file
from nodule_data.system.output import StrPath, write_file

Source = StrPath | Run | Dataset
# Of a box, what a person can change, and what it takes to show one that a later load no longer has.
_KEPT = ("label", "bounding_box", OUTLINE, EFFECT, FORMER_CLASS, "confidence", "kind", "target_id")


class Header(records.Record, tag="review"):
    """What the marks were made on. While `batch` stays the same, `apply` knows which of them it has written."""

    dataset: Dataset  # without its samples
    batch: str


class _Marks(records.Record, tag="marks"):
    sent: Sample
    tags: list[str]
    boxes: dict[str, list[dict[str, Any]]]  # by field: every label, and the tagged boxes of the other fields


class _HeldMarks(_Marks, tag="held"):
    changes: list[Change]
    options: ReadOptions
    whole: bool


class Marked(NamedTuple):
    sent: Sample  # as it was loaded
    document: Document


class Held(NamedTuple):
    """Changes that did not fit at a reload, with the marks that they are part of."""

    marked: Marked
    changes: list[Change]
    options: ReadOptions  # that the data was read with when they were made
    whole: bool = False  # the image was replaced, so all of its marks are held


def source_paths(source: Source) -> list[Path]:
    paths = source.sources if isinstance(source, Dataset) else [source.folder if isinstance(source, Run) else source]
    return [Path(path).resolve() for path in paths]


def review_name(source: Source) -> str:
    """The FiftyOne dataset of a run or a data folder at this path. It is part of an address, so it is plain ASCII."""
    paths = source_paths(source)
    digest = hashlib.sha256(b"\0".join(os.fsencode(os.path.normcase(path)) for path in paths)).hexdigest()[:8]
    return "-".join([*re.findall("[a-z0-9]+", paths[0].name[:40].lower() if paths else ""), digest])


def review_lock(name: str) -> FileLock:
    """Held by any thread or command while it changes the marks of a review."""
    return FileLock(review_folder() / "locks" / name, is_singleton=True)


@dataclass(frozen=True)
class ReviewFiles:
    folder: Path
    applied: Path  # where `apply` keeps its backups and its record of what it has written

    @classmethod
    def of(cls, source: Source) -> "ReviewFiles":
        paths, aside = source_paths(source), cls.aside(review_name(source))
        if len(paths) != 1:
            return aside
        (path,) = paths
        if is_run(path):
            files, home = cls(path / "review", path / "applied"), path
        else:
            home = path if path.is_dir() else path.parent
            folder = home / ".nodule-data" / ("review" if path.is_dir() else f"review-{path.name}")
            files = cls(folder, folder / "applied")
        if not files.folder.exists() and (aside.folder.exists() or not os.access(home, os.W_OK)):
            return aside
        # Release 0.1.0 kept a dataset's backups aside, and `--undo` must still find them.
        return cls(files.folder, aside.applied) if aside.applied.exists() else files

    @classmethod
    def aside(cls, name: str) -> "ReviewFiles":
        """Beside the database: for data that is not in one folder, or in one that cannot be written."""
        return cls(review_folder() / "verdicts" / name, review_folder() / "applied" / name)

    def header(self) -> Header | None:
        return records.load(self._header, Header) if self.has_header() else None

    def has_header(self) -> bool:
        return self._header.is_file()

    def save_header(self, header: Header) -> None:
        records.save(self._header, header)

    def ids(self) -> list[ObjectId]:
        """Of the images that have a file."""
        return [ObjectId(path.stem) for path in sorted(self._images.glob("*.json")) if ObjectId.is_valid(path.stem)]

    def stamp(self, id_: ObjectId) -> str | None:
        """Changes with an image's file. None if it has none."""
        return str(schema.make_id(self._file(id_).read_bytes())) if self._file(id_).is_file() else None

    def read(self, id_: ObjectId) -> Marked:
        return _marked(records.load(self._file(id_), _Marks), id_)

    def read_all(self) -> list[Marked]:
        return sorted(map(self.read, self.ids()), key=lambda marked: marked.sent.name)

    def write(self, marked: Marked) -> None:
        sent, document = marked
        record = _Marks(sent, schema.tags_of(document), _stored_boxes(document))
        path, data = self._file(document["_id"]), records.encode(record, False, self._images)
        if not (path.is_file() and path.read_bytes() == data):
            write_file(path, data)

    def remove(self, id_: ObjectId) -> None:
        delete_file(self._file(id_))

    def read_held(self) -> list[Held]:
        found = (records.load(path, _HeldMarks) for path in sorted(self._held.glob("*.json")))
        held = (Held(_marked(r, schema.sample_id(r.sent.name)), r.changes, r.options, r.whole) for r in found)
        return sorted(held, key=lambda item: item.marked.sent.name)

    def hold(self, held: Held) -> Path:
        """The file is named by its content, so holding the same again adds nothing."""
        sent, document = held.marked
        record = _HeldMarks(
            sent, schema.tags_of(document), _stored_boxes(document), held.changes, held.options, held.whole
        )
        data = records.encode(record, False, self._held)
        write_file(path := self._held / f"{schema.make_id(data)}.json", data)
        return path

    def release_held(self, but: Collection[Path] = ()) -> None:
        for path in set(self._held.glob("*.json")).difference(but):
            delete_file(path)

    def discard(self) -> None:
        """Forget every mark. The backups of what was applied stay."""
        for id_ in self.ids():
            self.remove(id_)
        self.release_held()
        delete_file(self._header)

    @property
    def _header(self) -> Path:
        return self.folder / "review.json"

    @property
    def _images(self) -> Path:
        return self.folder / "images"

    @property
    def _held(self) -> Path:
        return self.folder / "held"

    def _file(self, id_: ObjectId) -> Path:
        return self._images / f"{id_}.json"


def _marked(record: _Marks, id_: ObjectId) -> Marked:
    document: Document = {"_id": id_, "tags": record.tags}
    for field, boxes in record.boxes.items():
        document[field] = schema.wrap([box | {"_id": ObjectId(box["_id"]), "_cls": "Detection"} for box in boxes])
    return Marked(record.sent, document)


def _stored_boxes(document: Document) -> dict[str, list[dict[str, Any]]]:
    boxes = {TRUTH: marks.labels(document)}
    for field in PROPOSAL_FIELDS:
        if tagged := [box for box in schema.detections(document, field) if schema.tags_of(box)]:
            boxes[field] = tagged
    return {field: list(map(_plain, some)) for field, some in boxes.items()}


def _plain(box: Document) -> dict[str, Any]:
    kept = {key: box[key] for key in _KEPT if box.get(key) is not None}
    return {"_id": str(box["_id"]), "tags": schema.tags_of(box), **kept}
