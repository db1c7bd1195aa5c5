"""Put a review's content into the database, with the marks in its files, unless all that is there already."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.identity import find_again
from nodule_data.dataset.model import Sample
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.metrics import collection_paused
from nodule_data.review_app import schema
from nodule_data.review_app.app import App
from nodule_data.review_app.carry import carry_all, carry_pending
from nodule_data.review_app.content import Content
from nodule_data.review_app.database import Connection, review_folder
from nodule_data.review_app.documents import bare_document, documents
from nodule_data.review_app.previews import shown_files
from nodule_data.review_app.progress import progress
from nodule_data.review_app.review_files import Header, Marked, ReviewFiles, review_lock
from nodule_data.review_app.schema import Document
from nodule_data.review_app.setup import Plan, Scores, View
from nodule_data.review_app.store import Record, Store
from nodule_data.system.records import FORMAT_VERSION

log = logging.getLogger(__name__)

_CROWDED = 25  # labels on an image


def load(
    content: Content, views: list[View], name: str, files: ReviewFiles, connection: Connection, app: App, reset: bool
) -> bool:
    """Returns whether what was loaded before could be used as it stood."""
    with review_lock(name):  # a second review of the same data waits, then reuses
        shown = shown_files(content.dataset, review_folder() / "previews" / name)
        signature = f"{version('nodule-data')}-{FORMAT_VERSION}-{content.signature(shown)}"
        if reset:
            files.discard()
        app.open(connection, name, reset)
        store = Store.find(connection, name, files)
        assert store
        store.save_marks()
        if (loaded := store.record()) and loaded.signature == signature and store.shows_files():
            return True
        record = fill(store, content, shown)
        classes = dict.fromkeys(content.dataset.classes)
        classes.update((label, None) for evaluation in content.evaluations for label in evaluation.dataset.classes)
        crowded = np.percentile([len(sample.boxes) for sample in content.dataset.samples] or [0], 75) > _CROWDED
        app.furnish(Plan(list(classes), views, list(map(_scores, content.evaluations)), bool(crowded)))
        store.save_record(replace(record, signature=signature))
    return False


@collection_paused()
def fill(store: Store, content: Content, shown: Sequence[str]) -> Record:
    """Write every image's document. Returns the record of that, with no signature yet."""
    header, old = store.files.header(), store.files.read_all()
    samples = _samples_now(old, content.dataset.samples)
    unchanged = all(_same_labels(sent, samples.get(sent.name)) for sent, _ in old)
    # Box ids are positions in the source, so marks on other labels are another batch for `apply`.
    batch = header.batch if header and unchanged else uuid.uuid4().hex
    record = Record(replace(content.dataset, samples=(), findings=()), batch)
    pending = [image.pending for image in progress(header, old, store.files)] if header else [[] for _ in old]
    carried = {samples[m.sent.name].name: (m, p) for m, p in zip(old, pending, strict=True) if m.sent.name in samples}
    lost = sum(len(changes) for (sent, _), changes in zip(old, pending, strict=True) if sent.name not in samples)

    def rows() -> Iterator[tuple[Sample, Document]]:
        nonlocal lost
        present = {sample.name for sample in content.dataset.samples}
        absent = [(s, bare_document(s, s.image)) for s in samples.values() if s.name not in present]
        for part in (documents(content, shown), absent):
            for sample, document in part:
                if sample.name in carried:
                    (sent, marks), changes = carried[sample.name]
                    if unchanged:
                        carry_all(marks, document)
                    else:
                        lost += carry_pending(marks, sent, changes, document, sample)
                yield sample, document

    store.save_record(record)
    store.replace(rows(), {schema.sample_id(name) for name in carried})
    if header:
        store.files.save_header(Header(record.dataset, batch))
    if lost:
        log.warning("%s changes were dropped: their labels or images have changed in the source since.", f"{lost:,}")
    return record


def _samples_now(old: list[Marked], samples: Sequence[Sample]) -> dict[str, Sample]:
    """By the name under which an image was marked: that image today. One that was replaced by another is left out.

    One that has left the data stays as it was, for as long as it has marks.
    """
    origins = [replace(sent.origin, name=sent.name, digest=sent.digest) for sent, _ in old]
    found, present = find_again(origins, samples), {sample.name: sample for sample in samples}
    absent = {sent.name: sent for sent, _ in old if sent.name not in present}
    return absent | {name: present[sample.name] for name, sample in found.items()}


def _same_labels(sent: Sample, sample: Sample | None) -> bool:
    if sample is None or sample.name != sent.name:
        return False
    before, now = ([(box.id, box.label, box.xyxy) for box in side.boxes] for side in (sent, sample))
    return before == now


def _scores(evaluation: Evaluation) -> Scores:
    coco, classes = evaluation.coco, list(evaluation.dataset.classes)
    # FiftyOne keeps COCO's -1 for a class with no labels.
    precision, recall = (np.nan_to_num(table[..., 0], nan=-1) for table in (coco.precision, coco.recall))
    tables = precision.transpose(0, 2, 1).tolist(), recall.tolist()
    thresholds = {label: float(threshold) for label, threshold in evaluation.thresholds.items()}
    return Scores(evaluation.iou, thresholds, {"mAP@0.5": coco.ap50()}, *tables, classes)
