"""Put a reviewer's marks on an image that is loaded again."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodule_data.annotation.overlaps import TOUCHING
from nodule_data.converters.class_names import fold
from nodule_data.converters.edits.changes import Change
from nodule_data.dataset.geometry import box_iou, same_box, same_place
from nodule_data.dataset.model import Box
from nodule_data.dataset.options import ReadOptions
from nodule_data.review_app import marks, outlines, schema
from nodule_data.review_app.effects import Effect, effect_of, touched_label
from nodule_data.review_app.review_files import Marked
from nodule_data.review_app.schema import (
    DELETE,
    EFFECT,
    FORMER_CLASS,
    HARD,
    MODELS,
    PROPOSAL_FIELDS,
    RENAME,
    TRUTH,
    Document,
    detections,
)


@dataclass(frozen=True)
class Readings:
    """How the data was read when marks were made, and how it is read now."""

    then: ReadOptions
    now: ReadOptions

    def alters(self, *boxes: Box | None) -> bool:
        """Whether the class name of one of the boxes has another meaning now."""
        names = {fold(name) for pair in self.then.rename.items() ^ self.now.rename.items() for name in pair}
        return any(fold(box.label) in names for box in boxes if box)


def carry_all(old: Document, new: Document) -> None:
    """For an image whose labels are the same as when the marks were made: `new` gets them all."""
    fresh = {label["_id"]: label for label in detections(new, TRUTH)}
    new[TRUTH] = schema.wrap([fresh.get(label["_id"], {}) | label for label in marks.labels(old)])
    for label in detections(new, TRUTH):
        if shares := outlines.stored_shares(label):
            outlines.paint_mask(label, shares)
    new["tags"] = schema.tags_of(old)
    _carry_proposals(old, new, list(schema.proposals(old)))


def carry_pending(old: Marked, pending: Sequence[Change], new: Marked, readings: Readings) -> list[Change]:
    """For labels that have changed since: only the `pending` changes are made again. Returns those that do not fit.

    What was applied is the source's business now. If someone has taken it back there, it stays taken back.
    """
    _carry_notes(old, new)
    unfit = [change for change in pending if not _redo(change, old, new, readings)]
    new.document["tags"] = schema.tags_of(old.document)
    _carry_proposals(old.document, new.document, list(schema.proposals(old.document)))
    for proposal in schema.proposals(new.document):
        if not (effect := effect_of(proposal)) or effect.refusal:
            continue
        taken_back = not (readings.alters(effect.before, effect.after) or _still_holds(effect, new))
        if taken_back or _is_among(effect, unfit):
            marks.set_verdict(proposal, None)  # so the box is open again
            del proposal[EFFECT]
    if HARD in marks.all_tags(old.document) - marks.all_tags(new.document):  # the label that had the star is gone
        new.document["tags"].append(HARD)
    return unfit


def carry_held(old: Marked, held: Sequence[Change], new: Marked, readings: Readings) -> list[Change]:
    """Make the changes that did not fit earlier, with the verdicts behind them. Returns those that still do not."""
    unfit = [change for change in held if not _redo(change, old, new, readings)]
    made = [change for change in held if change not in unfit]
    behind = [p for p in schema.proposals(old.document) if (effect := effect_of(p)) and _is_among(effect, made)]
    _carry_proposals(old.document, new.document, behind)
    return unfit


def _is_among(effect: Effect, changes: Sequence[Change]) -> bool:
    own = [box for box in (effect.before, effect.after) if box]
    return any(same_box(box, other) for change in changes for other in change if other for box in own)


def _still_holds(effect: Effect, marked: Marked) -> bool:
    sample, document = marked
    label = touched_label(effect, document, sample)
    if label is None or marks.is_deleted(label):
        return effect.after is None
    return effect.after is not None and marks.as_box(label, sample) != effect.before


def _notes(label: Document) -> list[str]:
    """The tags of a label that change nothing on it."""
    return [tag for tag in schema.tags_of(label) if tag != DELETE and not tag.startswith(RENAME)]


def _carry_notes(old: Marked, new: Marked) -> None:
    """Each label's notes go to the label in its place, whatever --rename calls that now."""
    for label in marks.live_labels(old.document):
        former = label["label"] if marks.new_class(label) else label.get(FORMER_CLASS)
        if not (former or _notes(label)):
            continue
        box, labels = marks.as_box(label, old.sent), marks.labels(new.document)
        in_place = (other for other in labels if same_place(schema.to_pixels(other, new.sent), box.xyxy))
        same = marks.find_label(labels, box, new.sent)
        if same and former:
            same[FORMER_CLASS] = former
        if heir := same or next(in_place, None):
            heir["tags"] = _notes(label)


def _redo(change: Change, old: Marked, new: Marked, readings: Readings) -> bool:
    """False if the change does not fit. One that the source has got in another way needs no making."""
    if readings.alters(*change):
        return False
    (before, after), (sample, document) = change, new
    labels, comparable = marks.live_labels(document), readings.then == readings.now
    label = before and marks.find_label(labels, before, sample)
    if after is None:
        assert before
        if label:
            marks.set_verdict(label, DELETE)
            return True
        return comparable and all(box_iou(box.xyxy, before.xyxy) <= TOUCHING for box in sample.boxes)
    marked = marks.find_label(marks.labels(old.document), after, old.sent) or {}
    if before and label:
        marks.change_label(label, before, after, sample)
        if marks.new_class(marked) or FORMER_CLASS in marked:
            label[FORMER_CLASS] = before.label
    elif marks.find_label(labels, after, sample):
        return comparable
    elif before:
        return False
    else:
        label = marks.add_label(document, after, sample)
    label["tags"] = _notes(marked)
    return True


def _carry_proposals(old: Document, new: Document, wanted: Sequence[Document]) -> None:
    """The tags and effects of the `wanted` predictions and suggestions of `old`."""
    fresh, ids = {proposal["_id"]: proposal for proposal in schema.proposals(new)}, {p["_id"] for p in wanted}
    for field in PROPOSAL_FIELDS:
        for proposal in (proposal for proposal in detections(old, field) if proposal["_id"] in ids):
            if same := fresh.get(proposal["_id"]):
                same.update({key: proposal[key] for key in ("tags", EFFECT) if key in proposal})
            else:  # it stays, without an outcome, so that it counts in no evaluation
                home = next((model.below for model in MODELS if model.field == field), field)
                new.setdefault(home, schema.wrap([]))["detections"].append(dict(proposal))
