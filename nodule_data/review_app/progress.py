"""Which verdicts wait for `apply`, and which it has written."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodule_data.annotation.credit import credited
from nodule_data.annotation.differences import differences
from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.hard_examples import hard_examples
from nodule_data.annotation.merged import unapplied
from nodule_data.converters.edits.changes import Change
from nodule_data.dataset.geometry import same_place
from nodule_data.dataset.model import Box
from nodule_data.review_app import effects, marks, schema
from nodule_data.review_app.review_files import Header, Marked, ReviewFiles
from nodule_data.review_app.schema import APPLIED, CHECKED, FORMER_CLASS, HARD, REJECT, Document

SEEN, PENDING = "seen", "pending"  # a verdict that changes nothing, and one that is not applied yet


class Progress(NamedTuple):
    """Of one image."""

    pending: list[Change]
    star_pending: bool
    states: dict[str, str]  # SEEN, PENDING or APPLIED, by the id of each box that was judged and of the image

    @property
    def waiting(self) -> int:
        return len(self.pending) + self.star_pending


def edits_of(header: Header, images: Sequence[Marked], model: str = "") -> Edits:
    """`model` is the name under which accepted predictions and suggestions are recorded."""
    return Edits(header.batch, header.dataset, tuple(_image_edits(marked, model) for marked in images))


def _image_edits(marked: Marked, model: str) -> ImageEdits:
    sent, document = marked
    edits = marks.read_edits(document, sent)
    done = (effects.effect_of(proposal) for proposal in filter(schema.tags_of, schema.proposals(document)))
    guesses = [effect.after for effect in done if effect and effect.after]
    return replace(edits, boxes=credited(edits.boxes, sent, guesses, model)) if guesses else edits


def progress(header: Header, images: Sequence[Marked], files: ReviewFiles) -> list[Progress]:
    left = unapplied(edits_of(header, images), files.applied)
    by_name = {image.sent.name: (image, star) for image, star, _ in left}
    stars = {
        root: hard_examples(root) for root in {image.sent.origin.root for image, star, _ in left if star is not None}
    }
    result = []
    for marked in images:
        pending, star_pending, origin = [], False, marked.sent.origin
        if marked.sent.name in by_name:
            image, star = by_name[marked.sent.name]
            pending = differences(image.sent.boxes, image.boxes)
            star_pending = star is not None and star != (origin.name in stars[origin.root])
        result.append(Progress(pending, star_pending, _states(marked, pending, star_pending)))
    return result


def _states(marked: Marked, pending: list[Change], star_pending: bool) -> dict[str, str]:
    sent, document = marked
    places = [box.xyxy for change in pending for box in change if box]

    def waits(box: Box) -> bool:
        return any(same_place(box.xyxy, place) for place in places)

    def state(item: Document, changed: Box | None, seen: bool) -> str | None:
        """`changed` is where the item's verdict changed a label, if it did."""
        starred = HARD in schema.tags_of(item)
        if (starred and star_pending) or (changed and waits(changed)):
            return PENDING
        return APPLIED if changed or starred else SEEN if seen else None

    states, changes, loaded = {}, {}, marks.loaded_boxes(sent)
    for label in marks.labels(document):
        id_, box = label["_id"], marks.as_box(label, sent)
        if marks.is_deleted(label):  # one that was added and deleted again may never have reached the source
            changes[id_] = loaded.get(id_) or (box if waits(box) else None)
        else:
            edited = FORMER_CLASS in label or marks.is_edited(label | {"label": box.label}, loaded.get(id_), sent)
            changes[id_] = box if edited else None
        states[id_] = state(label, changes[id_], bool(marks.verdicts(label)))
    for proposal in filter(schema.tags_of, schema.proposals(document)):
        changed, seen = None, marks.verdicts(proposal) == [REJECT]
        if (effect := effects.effect_of(proposal)) and not effect.refusal:
            touched, seen = effects.touched_label(effect, document, sent), True
            if touched is None or not marks.is_deleted(touched):
                changed = marks.as_box(touched, sent) if touched else effect.before
            else:
                changed = changes[touched["_id"]]
        states[proposal["_id"]] = state(proposal, changed, seen)
    # A box that was only seen does not say that the rest of its image was.
    found = {*states.values(), PENDING if pending else None} - {SEEN}
    found.add(state(document, None, CHECKED in schema.tags_of(document)))
    states[document["_id"]] = next((first for first in (PENDING, APPLIED, SEEN) if first in found), None)
    return {str(id_): state for id_, state in states.items() if state}
