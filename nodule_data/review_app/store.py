"""One review in the database: FiftyOne's sample documents, and beside them the samples as they were loaded.

A document's `revision` names its loaded sample, which is written first. So a reload that is killed halfway leaves
every image with its marks and with the state that they were made on.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from pymongo import ReplaceOne
from pymongo.collection import Collection
from pymongo.errors import DocumentTooLarge

from nodule_data.dataset.model import Dataset, Sample
from nodule_data.review_app import marks, schema
from nodule_data.review_app.database import Connection
from nodule_data.review_app.documents import bare_document
from nodule_data.review_app.schema import Document
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)

Source = StrPath | Run | Dataset
_BATCH = 128


class Record(records.Record, tag="review"):
    """What was loaded last. `signature` is empty until the load is whole."""

    dataset: Dataset  # without its samples
    batch: str
    signature: str = ""


def source_paths(source: Source) -> list[Path]:
    paths = source.sources if isinstance(source, Dataset) else [source.folder if isinstance(source, Run) else source]
    return [Path(path).resolve() for path in paths]


def review_name(source: Source) -> str:
    """The FiftyOne dataset of a run or a data folder. It is part of an address, so it is plain ASCII."""
    paths = source_paths(source)
    digest = hashlib.sha256(b"\0".join(os.fsencode(os.path.normcase(path)) for path in paths)).hexdigest()[:8]
    return "-".join([*re.findall("[a-z0-9]+", paths[0].name[:40].lower() if paths else ""), digest])


class Store:
    """The documents of a FiftyOne dataset that exists."""

    def __init__(self, connection: Connection, header: Document) -> None:
        database = connection.database
        self.name, self.id = header["name"], header["_id"]
        self.samples: Collection[Document] = database[header["sample_collection_name"]]
        self._loaded: Collection[Document] = database[f"nodule_loaded.{self.name}"]
        self._records: Collection[Document] = database["nodule_reviews"]

    @classmethod
    def find(cls, connection: Connection, name: str) -> "Store | None":
        header = connection.database["datasets"].find_one({"name": name})
        return cls(connection, header) if header else None

    def record(self) -> Record | None:
        found = self._records.find_one({"_id": self.name, "dataset_id": self.id})
        return records.decode(found["record"], Record, f"The review {self.name}") if found else None

    def save_record(self, record: Record) -> None:
        document = {"dataset_id": self.id, "record": msgspec.json.encode(record)}
        self._records.replace_one({"_id": self.name}, document, upsert=True)

    def marked(self) -> Iterator[tuple[Sample, Document]]:
        """Each image that the reviewer has touched, as it was loaded and as it is now."""
        # Of a million predictions, only the tagged ones need to leave the server.
        tagged = {
            f"{field}.detections": {"$filter": {"input": f"${field}.detections", "cond": {"$gt": ["$$this.tags", []]}}}
            for field in schema.PROPOSAL_FIELDS
        }
        cursor = self.samples.aggregate([{"$project": {"tags": 1, "revision": 1, schema.TRUTH: 1, **tagged}}])
        for batch in _batches(cursor):
            found = self._loaded.find({"_id": {"$in": [document.get("revision") for document in batch]}})
            loaded = {row["_id"]: msgspec.msgpack.decode(row["sample"], type=Sample) for row in found}
            for document in batch:
                sent = loaded.get(document.get("revision"))
                # An image cloned in the App has another id, and no place in the sources.
                if not sent or document["_id"] != schema.sample_id(sent.name):
                    continue
                if document.get(schema.TRUTH) is None:  # a field that was cleared or renamed deletes no label
                    document[schema.TRUTH] = bare_document(sent, sent.image)[schema.TRUTH]
                if marks.is_marked(document, sent):
                    yield sent, document

    def replace(self, rows: Iterable[tuple[Sample, Document]]) -> None:
        """Make `rows` the dataset's content, keeping the reviewer's marks."""
        marked = {sent.name: (sent, document) for sent, document in self.marked()}
        stale = {document["_id"] for document in self.samples.find({}, {"_id": 1})}
        stale_revisions = {row["_id"] for row in self._loaded.find({}, {"_id": 1})}
        now, lost = datetime.now(UTC), 0

        def with_leftovers() -> Iterator[tuple[Sample, Document]]:
            seen = set()
            for sample, document in rows:
                seen.add(sample.name)
                yield sample, document
            # An image that has left the data stays for as long as it has marks.
            yield from ((sent, bare_document(sent, sent.image)) for sent, _ in marked.values() if sent.name not in seen)

        for batch in _batches(with_leftovers()):
            revisions = {}
            for sample, document in batch:
                if sample.name in marked:
                    sent, old = marked[sample.name]
                    lost += marks.carry_over(old, sent, document, sample)
                data = msgspec.msgpack.encode(sample)
                revision = str(schema.make_id(data))
                document.update(revision=revision, _dataset_id=self.id, created_at=now, last_modified_at=now)
                revisions[revision] = {"_id": revision, "sample": data}
            try:
                _put(self._loaded, list(revisions.values()), stale_revisions)
                _put(self.samples, [document for _, document in batch], stale)
            except DocumentTooLarge:
                name = max(batch, key=lambda row: sum(len(schema.detections(row[1], f)) for f in schema.LABEL_FIELDS))
                raise NoduleError(
                    f"{name[0].name}: has more boxes than the 16 MB that MongoDB stores for an image (about 50,000). "
                    "Tile the images, or drop the faintest predictions."
                ) from None
        for collection, ids in ((self.samples, stale), (self._loaded, stale_revisions)):
            for some in _batches(ids):
                collection.delete_many({"_id": {"$in": some}})
        if lost:
            log.warning("Marks on %s labels were dropped: those labels have changed in the source since.", f"{lost:,}")


def _put(collection: Collection[Document], documents: list[Document], existing: set[Any]) -> None:
    """Write the documents, and strike them off `existing`."""
    if old := [ReplaceOne({"_id": d["_id"]}, d) for d in documents if d["_id"] in existing]:
        collection.bulk_write(old)
    if new := [d for d in documents if d["_id"] not in existing]:
        collection.insert_many(new)
    existing.difference_update(document["_id"] for document in documents)


def _batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
