"""Put a reviewer's marks on an image that is loaded again."""

from nodule_data.converters.edits.changes import Change
from nodule_data.dataset.model import Sample
from nodule_data.review_app import marks, schema
from nodule_data.review_app.effects import Effect, effect_of, touched_label
from nodule_data.review_app.schema import DELETE, EFFECT, MODELS, PROPOSAL_FIELDS, RENAME, TRUTH, Document, detections


def carry_all(old: Document, new: Document) -> None:
    """For an image whose labels are the same as when the marks were made: `new` gets them all."""
    fresh = {label["_id"]: label for label in detections(new, TRUTH)}
    new[TRUTH] = schema.wrap([fresh.get(label["_id"], {}) | label for label in marks.labels(old)])
    _carry_tags(old, new)


def carry_pending(old: Document, sent: Sample, pending: list[Change], new: Document, sample: Sample) -> int:
    """For labels that have changed since: only the `pending` changes are made again. Returns how many cannot be.

    What was applied is the source's business now. If someone has taken it back there, it stays taken back.
    """
    for label in marks.live_labels(old):
        if same := marks.find_label(marks.labels(new), marks.as_box(label, sent), sample):
            same["tags"] = _notes(label)
    lost = sum(not _redo(change, old, sent, new, sample) for change in pending)
    _carry_tags(old, new)
    for proposal in schema.proposals(new):
        if (effect := effect_of(proposal)) and not effect.refusal and not _still_holds(effect, new, sample):
            marks.set_verdict(proposal, None)  # so the box is open again
            del proposal[EFFECT]
    return lost


def _still_holds(effect: Effect, document: Document, sample: Sample) -> bool:
    label = touched_label(effect, document, sample)
    if label is None or marks.is_deleted(label):
        return effect.after is None
    return effect.after is not None and marks.as_box(label, sample) != effect.before


def _notes(label: Document) -> list[str]:
    """The tags of a label that change nothing on it."""
    return [tag for tag in schema.tags_of(label) if tag != DELETE and not tag.startswith(RENAME)]


def _redo(change: Change, old: Document, sent: Sample, new: Document, sample: Sample) -> bool:
    before, after = change
    labels = marks.live_labels(new)
    label = before and marks.find_label(labels, before, sample)
    if after is None:
        if label:
            marks.set_verdict(label, DELETE)
        return True
    if before and label:
        marks.change_label(label, before, after, sample)
    elif marks.find_label(labels, after, sample):
        return True
    elif before:
        return False
    else:
        label = marks.add_label(new, after, sample)
    label["tags"] = _notes(marks.find_label(marks.labels(old), after, sent) or {})
    return True


def _carry_tags(old: Document, new: Document) -> None:
    """Those of the image, and of its predictions and suggestions."""
    new["tags"] = schema.tags_of(old)
    fresh = {proposal["_id"]: proposal for proposal in schema.proposals(new)}
    for field in PROPOSAL_FIELDS:
        for proposal in detections(old, field):
            if same := fresh.get(proposal["_id"]):
                same.update({key: proposal[key] for key in ("tags", EFFECT) if key in proposal})
            else:  # it stays, without an outcome, so that it counts in no evaluation
                home = next((model.below for model in MODELS if model.field == field), field)
                new.setdefault(home, schema.wrap([]))["detections"].append(dict(proposal))
