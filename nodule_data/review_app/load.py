"""Put a review's content into the database, with the marks in its files, unless all that is there already."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import chain, starmap

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.identity import find_again
from nodule_data.dataset.model import Sample
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.metrics import collection_paused
from nodule_data.review_app import schema
from nodule_data.review_app.app import App
from nodule_data.review_app.carry import Readings, carry_all, carry_held, carry_pending
from nodule_data.review_app.content import Content
from nodule_data.review_app.database import Connection, review_folder
from nodule_data.review_app.documents import bare_document, documents
from nodule_data.review_app.held import read_with
from nodule_data.review_app.previews import shown_files
from nodule_data.review_app.progress import progress
from nodule_data.review_app.review_files import Header, Held, Marked, ReviewFiles, review_lock
from nodule_data.review_app.setup import Plan, Scores, View
from nodule_data.review_app.store import Record, Store
from nodule_data.system.records import FORMAT_VERSION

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
    files, options = store.files, read_with(content.dataset)
    header, old = files.header(), files.read_all()
    readings = Readings(read_with(header.dataset) if header else options, options)
    samples = _samples_now(old, content.dataset.samples)
    unchanged = readings.then.rename == options.rename and all(_same_labels(s, samples.get(s.name)) for s, _ in old)
    # Box ids are positions in the source, so marks on other labels are another batch for `apply`.
    batch = header.batch if header and unchanged else uuid.uuid4().hex
    record = Record(replace(content.dataset, samples=(), findings=()), batch)
    pending = [image.pending for image in progress(header, old, files)] if header else [[] for _ in old]
    carried, earlier, still_held = {}, defaultdict(list), set()

    def hold(held: Held) -> None:
        """Always before the image's own file is written anew, so that a load that is killed loses nothing."""
        if held.changes or held.whole:
            still_held.add(files.hold(held))

    all_held = files.read_held()
    held_samples = _found_again([held.marked for held in all_held], content.dataset.samples)
    for held in all_held:
        if (now := held_samples.get(held.marked.sent.name)) and now.digest == held.marked.sent.digest:
            earlier[now.name].append(held)
        else:
            hold(held)
    for marked, changes in zip(old, pending, strict=True):
        if now := samples.get(marked.sent.name):
            carried[now.name] = marked, changes
        else:
            hold(Held(marked, changes, readings.then, whole=True))

    def rows() -> Iterator[Marked]:
        present = {sample.name for sample in content.dataset.samples}
        absent = [(s, bare_document(s, s.image)) for s in samples.values() if s.name not in present]
        for new in starmap(Marked, chain(documents(content, shown), absent)):
            if new.sent.name in carried:
                marked, changes = carried[new.sent.name]
                if unchanged:
                    carry_all(marked.document, new.document)
                else:
                    hold(Held(marked, carry_pending(marked, changes, new, readings), readings.then))
            for held in earlier.get(new.sent.name, ()):
                carry = carry_pending if held.whole and new.sent.name not in carried else carry_held
                unfit = carry(held.marked, held.changes, new, Readings(held.options, options))
                hold(Held(held.marked, unfit, held.options))
            yield new

    store.save_record(record)
    store.replace(rows(), {schema.sample_id(name) for name in (*carried, *earlier)})
    if header:
        files.save_header(Header(record.dataset, batch))
    files.release_held(but=still_held)
    return record


def _found_again(old: list[Marked], samples: Sequence[Sample]) -> dict[str, Sample]:
    return find_again([replace(sent.origin, name=sent.name, digest=sent.digest) for sent, _ in old], samples)


def _samples_now(old: list[Marked], samples: Sequence[Sample]) -> dict[str, Sample]:
    """By the name under which an image was marked: that image today. One that was replaced by another is left out.

    One that has left the data stays as it was, for as long as it has marks.
    """
    found, present = _found_again(old, samples), {sample.name: sample for sample in samples}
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
