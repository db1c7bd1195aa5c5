"""Put a review's content into the database, unless it is there already."""

import hashlib
from importlib.metadata import version

import msgspec
import numpy as np
from filelock import FileLock
from msgspec.structs import replace

from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.review_app.app import App
from nodule_data.review_app.content import Content
from nodule_data.review_app.database import Connection, review_folder
from nodule_data.review_app.documents import documents
from nodule_data.review_app.previews import shown_files
from nodule_data.review_app.setup import Plan, Scores, View
from nodule_data.review_app.store import Record, Store

_CROWDED = 25  # labels on an image


def load(content: Content, views: list[View], name: str, connection: Connection, app: App, reset: bool) -> bool:
    """Returns whether what was loaded before could be used as it stood."""
    folder = review_folder() / "previews" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{name}.lock")):  # a second review of the same data waits, then reuses
        files = shown_files(content.dataset, folder)
        signature = f"{version('nodule-data')}-{content.signature(files)}"
        app.open(connection, name, reset)
        store = Store.find(connection, name)
        assert store
        if (loaded := store.record()) and loaded.signature == signature:
            return True
        # Box ids are positions in the source, so edits made on other labels are another sending.
        labels = hashlib.sha256(msgspec.msgpack.encode(content.dataset.samples)).hexdigest()[:16]
        record = Record(replace(content.dataset, samples=(), findings=()), f"{store.id}-{labels}")
        store.save_record(record)
        store.replace(documents(content, files))
        classes = dict.fromkeys(content.dataset.classes)
        classes.update((label, None) for evaluation in content.evaluations for label in evaluation.dataset.classes)
        crowded = np.percentile([len(sample.boxes) for sample in content.dataset.samples] or [0], 75) > _CROWDED
        app.furnish(Plan(list(classes), views, list(map(_scores, content.evaluations)), bool(crowded)))
        store.save_record(replace(record, signature=signature))
    return False


def _scores(evaluation: Evaluation) -> Scores:
    coco, classes = evaluation.coco, list(evaluation.dataset.classes)
    # FiftyOne keeps COCO's -1 for a class with no labels.
    precision, recall = (np.nan_to_num(table[..., 0], nan=-1) for table in (coco.precision, coco.recall))
    figures = {"mAP@0.5": coco.ap50()}
    return Scores(evaluation.iou, figures, precision.transpose(0, 2, 1).tolist(), recall.tolist(), classes)
