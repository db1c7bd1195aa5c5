"""After `apply --undo`: make its changes wait again, in a review that was loaded since with them among its labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bson import ObjectId
from msgspec.structs import replace

from nodule_data.annotation.originals import read_originals
from nodule_data.annotation.overlaps import TOUCHING
from nodule_data.dataset.geometry import box_iou, same_box, same_labels, same_place
from nodule_data.dataset.model import Box, Sample
from nodule_data.review_app import marks, schema
from nodule_data.review_app.progress import progress
from nodule_data.review_app.review_files import Header, Marked, ReviewFiles, Source, review_lock, review_name
from nodule_data.review_app.schema import DELETE, TRUTH
from nodule_data.review_app.verdicts import saved_header
from nodule_data.system.findings import NoduleError

# How a box that `apply` wrote is known for one that was there before, the surest first: untouched, renamed, moved.
_LIKENESSES: Sequence[Callable[[Box, Box], bool]] = (
    same_box,
    lambda a, b: same_place(a.xyxy, b.xyxy),
    lambda a, b: box_iou(a.xyxy, b.xyxy) > TOUCHING,
)


@contextmanager
def verdicts_kept(source: Source) -> Iterator[None]:
    """To be put round an undo."""
    if (header := saved_header(source)) is None:
        yield
        return
    files = ReviewFiles.of(source)
    with review_lock(review_name(source)):
        images = files.read_all()
        waiting, before = progress(header, images, files), _originals(header, images)
        yield
        if progress(header, images, files) != waiting:  # no reload lay between, so the undo has done it all
            return
        for marked, old, now in zip(images, before, _originals(header, images), strict=True):
            sent = marked.sent
            if old and now and same_labels(sent.boxes, old.boxes) and not same_labels(old.boxes, now.boxes):
                sample = replace(sent, boxes=now.boxes, labelled=now.labelled, origin=now.origin)
                files.write(_as_changes_to(sample, marked))


def _originals(header: Header, images: Sequence[Marked]) -> list[Sample | None]:
    """Each image as its source has it now. None for a flip or a tile, and where the source is gone."""
    try:
        originals = read_originals(header.dataset, (sent for sent, _ in images))
    except NoduleError:
        return [None] * len(images)
    origins = (sent.origin for sent, _ in images)
    return [None if origin.transform else originals[origin.root].samples.get(origin.name) for origin in origins]


def _as_changes_to(sample: Sample, marked: Marked) -> Marked:
    """The same labels, as edits of those of `sample`."""
    loaded, free, ids = marks.loaded_boxes(marked.sent), marks.loaded_boxes(sample), {}
    for alike in _LIKENESSES:
        for id_, box in loaded.items():
            if id_ not in ids and (match := next((key for key, old in free.items() if alike(box, old)), None)):
                ids[id_] = match
                del free[match]
    labels = [label | {"_id": ids.get(label["_id"]) or ObjectId()} for label in marks.labels(marked.document)]
    labels += [schema.detection(id_, box.label, box.xyxy, sample) | {"tags": [DELETE]} for id_, box in free.items()]
    return Marked(sample, marked.document | {TRUTH: schema.wrap(labels)})
