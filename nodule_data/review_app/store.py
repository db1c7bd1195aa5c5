"""One review in the database: FiftyOne's sample documents, and beside them the samples as they were loaded.

A document's `revision` names its loaded sample, which is written first. Marks are copied from here to the review's
files, and each file's stamp is kept. A file with another stamp was changed from outside, and wins over the database.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
from bson import ObjectId
from msgspec.structs import replace
from pymongo import ReplaceOne
from pymongo.collection import Collection
from pymongo.errors import DocumentTooLarge

from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Sample
from nodule_data.review_app import effects, marks, schema
from nodule_data.review_app.database import Connection
from nodule_data.review_app.documents import bare_document
from nodule_data.review_app.review_files import Header, Marked, ReviewFiles, review_lock
from nodule_data.review_app.schema import Document
from nodule_data.system import records
from nodule_data.system.findings import NoduleError

_BATCH = 128
_RECORDS = "nodule_reviews"
_TAG_PATHS = [(field, key) for field in schema.LABEL_FIELDS for key in ("_id", "tags")]


class Record(Header, tag="review"):
    """What was loaded last. `signature` is empty until the load is whole."""

    signature: str = ""


class Store:
    """The documents of a FiftyOne dataset that exists."""

    def __init__(self, connection: Connection, header: Document, files: ReviewFiles) -> None:
        database = connection.database
        self.name, self.id, self.files = header["name"], header["_id"], files
        self.samples: Collection[Document] = database[header["sample_collection_name"]]
        self._loaded: Collection[Document] = database[f"nodule_loaded.{self.name}"]
        self._stamps: Collection[Document] = database[f"nodule_stamps.{self.name}"]
        self._records: Collection[Document] = database[_RECORDS]
        self.lock = review_lock(self.name)

    @classmethod
    def find(cls, connection: Connection, name: str, files: ReviewFiles) -> "Store | None":
        header = connection.database["datasets"].find_one({"name": name})
        return cls(connection, header, files) if header else None

    @classmethod
    def never_saved(cls, connection: Connection, files: ReviewFiles) -> Iterator["Store"]:
        """The reviews that have written no file."""
        for name in connection.database[_RECORDS].distinct("_id"):
            if (store := cls.find(connection, name, files)) and not store._stamps.find_one():
                yield store

    def record(self) -> Record | None:
        found = self._records.find_one({"_id": self.name, "dataset_id": self.id})
        return records.decode(found["record"], Record, f"The review {self.name}") if found else None

    def save_record(self, record: Record) -> None:
        document = {"dataset_id": self.id, "record": msgspec.json.encode(record)}
        self._records.replace_one({"_id": self.name}, document, upsert=True)

    def header(self) -> Header | None:
        if header := self.files.header():
            return header
        record = self.record()
        return Header(record.dataset, record.batch) if record else None

    def image(self, id_: ObjectId) -> Marked:
        found = list(self._with_samples(self.samples.find({"_id": id_})))
        if not found:
            raise NoduleError("This image is not part of the review's data, so it cannot get a verdict.")
        return found[0]

    def put(self, marked: Marked) -> None:
        """Store an image's marks: in its file first, which is what lasts."""
        self._save(marked)
        marked.document["last_modified_at"] = datetime.now(UTC)
        self.samples.replace_one({"_id": marked.document["_id"]}, marked.document)

    def tag_applied(self, id_: ObjectId, applied: set[str]) -> bool:
        """Put the tag `applied` on these boxes of an image, and on no others. False if it was so already."""
        changes = {}
        document = self.samples.find_one({"_id": id_}, {f"{field}.detections.{key}": 1 for field, key in _TAG_PATHS})
        for field in schema.LABEL_FIELDS:
            for index, box in enumerate(schema.detections(document or {}, field)):
                tags = schema.tags_of(box) + [schema.APPLIED] * (str(box["_id"]) in applied)
                if tags != (box.get("tags") or []):
                    changes[f"{field}.detections.{index}.tags"] = tags
        if changes:
            self.samples.update_one({"_id": id_}, {"$set": changes})
        return bool(changes)

    def in_step(self, id_: ObjectId) -> bool:
        """Whether the database shows what the image's file holds."""
        return self.files.stamp(id_) == (self._stamps.find_one({"_id": id_}) or {}).get("stamp")

    def shows_files(self) -> bool:
        return all(map(self.in_step, {*self.files.ids(), *self._stamps.distinct("_id")}))

    def save_marks(self, since: datetime | None = None) -> list[ObjectId]:
        """Settle and save what was done through FiftyOne itself: its tag menu, or Python. Returns those images."""
        with self.lock:
            if self.record() is None:
                return []
            images = self.marked({"last_modified_at": {"$gte": since}} if since else {})
            images = [marked for marked in images if self.in_step(marked.document["_id"])]
            for marked in images:
                if effects.settle(marked.document, marked.sent):
                    self.put(marked)
                else:
                    self._save(marked)
            return [document["_id"] for _, document in images]

    def marked(self, query: Document | None = None) -> list[Marked]:
        """Also the images whose marks were all cleared, since `apply` may have something to take back there."""
        saved = set(self._stamps.distinct("_id"))
        return [
            self.image(document["_id"])
            for sent, document in self._with_samples(self._tagged_parts(query or {}))
            if document["_id"] in saved or marks.is_marked(document, sent)
        ]

    def _save(self, marked: Marked) -> None:
        if not self.files.has_header() and (header := self.header()):
            self.files.save_header(header)
        (sent, document), id_ = marked, marked.document["_id"]
        if sent.digest is None:  # from its first mark on, an image is known by its pixels, whatever it is called later
            (sent,) = identify([sent])
            self._loaded.update_one(
                {"_id": document["revision"]}, {"$set": {"sample": msgspec.msgpack.encode(sent, enc_hook=tuple)}}
            )
        self.files.write(Marked(sent, document))
        self._stamps.replace_one({"_id": id_}, {"stamp": self.files.stamp(id_)}, upsert=True)

    def _tagged_parts(self, query: Document) -> Iterable[Document]:
        # Of a million predictions, only the tagged ones need to leave the server.
        touched = {"$or": [{"$gt": ["$$this.tags", []]}, f"$$this.{schema.EFFECT}"]}
        parts = {
            f"{field}.detections": {"$filter": {"input": f"${field}.detections", "cond": touched}}
            for field in schema.PROPOSAL_FIELDS
        }
        project = {"tags": 1, "revision": 1, schema.TRUTH: 1, **parts}
        return self.samples.aggregate([{"$match": query}, {"$project": project}])

    def _with_samples(self, documents: Iterable[Document]) -> Iterator[Marked]:
        for batch in _batches(documents):
            found = self._loaded.find({"_id": {"$in": [document.get("revision") for document in batch]}})
            loaded = {row["_id"]: msgspec.msgpack.decode(row["sample"], type=Sample) for row in found}
            for document in batch:
                sent = loaded.get(document.get("revision"))
                # An image cloned in the App has another id, and no place in the sources.
                if not sent or document["_id"] != schema.sample_id(sent.name):
                    continue
                if document.get(schema.TRUTH) is None:  # a field that was cleared or renamed deletes no label
                    document[schema.TRUTH] = bare_document(sent, sent.image)[schema.TRUTH]
                yield Marked(sent, document)

    def replace(self, rows: Iterable[tuple[Sample, Document]], marked: set[ObjectId]) -> None:
        """Make `rows` the dataset's content. Those in `marked` carry marks, and only they have a file afterwards."""
        stale = {document["_id"] for document in self.samples.find({}, {"_id": 1})}
        stale_revisions = {row["_id"] for row in self._loaded.find({}, {"_id": 1})}
        now = datetime.now(UTC)
        # Until its image is written, each file is out of step. So a load that is killed halfway loses no mark.
        self._stamps.drop()
        for batch in _batches(rows):
            revisions = {}
            # The boxes of a flip or tile in memory are made on demand, which msgspec cannot store.
            batch = [(replace(sample, boxes=tuple(sample.boxes)), document) for sample, document in batch]
            for sample, document in batch:
                data = msgspec.msgpack.encode(sample, enc_hook=tuple)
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
            for sample, document in batch:
                if document["_id"] in marked:
                    self._save(Marked(sample, document))
        for collection, ids in ((self.samples, stale), (self._loaded, stale_revisions)):
            for some in _batches(ids):
                collection.delete_many({"_id": {"$in": some}})
        for id_ in set(self.files.ids()) - marked:
            self.files.remove(id_)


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
