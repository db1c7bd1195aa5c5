"""What a verdict does. It is worked out once, when the verdict is given, so no later threshold or split alters it."""

import msgspec
from bson import ObjectId
from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.acceptance import Accepted, accept
from nodule_data.annotation.polygons import as_label, editable_polygon
from nodule_data.dataset.geometry import area
from nodule_data.dataset.model import Box, Sample
from nodule_data.review_app import marks, outlines, schema
from nodule_data.review_app.schema import ADD, DELETE, EFFECT, HARD, MODELS, REJECT, RENAME, Document

NO_NAME = "A class needs a name."
_REDRAWS = "Gives the label this outline."
_CONTRADICTION = "A box has two verdicts that contradict each other. Remove one of the tags."


class Effect(Struct, frozen=True, omit_defaults=True):
    """The change to one label. With no box `before` it was added, and with none `after` it was deleted."""

    verdict: str
    before: Box | None = None
    after: Box | None = None
    label_id: str | None = None
    refusal: str = ""  # why nothing changed

    def text(self) -> str:
        if self.refusal:
            return self.refusal
        if self.before is None or self.after is None:
            return f"Adds a '{self.after.label}' label here." if self.after else "Deletes the label."
        if self.before.xyxy != self.after.xyxy:
            return "Moves the label to this box." if self.before.shapes == self.after.shapes else _REDRAWS
        return f"Changes the label from '{self.before.label}' to '{self.after.label}'."


def effect_of(proposal: Document) -> Effect | None:
    return msgspec.json.decode(proposal[EFFECT], type=Effect) if proposal.get(EFFECT) else None


def settle(document: Document, sent: Sample) -> bool:
    """Carry out the verdicts that are new, and take back those that were cleared. False if there were none."""
    changed = False
    for proposal in schema.proposals(document):
        if not (proposal.get("tags") or proposal.get(EFFECT)):
            continue
        verdict, old = _acting_verdict(proposal), effect_of(proposal)
        if verdict == (old and old.verdict):
            continue
        changed = True
        if old:
            _take_back(old, document, sent)
            del proposal[EFFECT]
        if verdict:
            effect = _carry_out(foresee(proposal, verdict, document, sent), document, sent)
            proposal[EFFECT] = msgspec.json.encode(effect).decode()
    return changed


def _acting_verdict(proposal: Document) -> str | None:
    """The tag that asks for a change to the labels, unless another forbids it."""
    given = marks.verdicts(proposal)
    if not given or REJECT in given or _contradict(given):
        return None
    return next((tag for tag in reversed(given) if tag.startswith(RENAME)), given[-1])


def _contradict(verdicts: list[str]) -> bool:
    return len(verdicts) > 1 and (REJECT in verdicts or DELETE in verdicts)


def foresee(proposal: Document, verdict: str, document: Document, sent: Sample) -> Effect:
    """What that verdict on a prediction or suggestion would do now."""
    kind, target = ("missing", None) if verdict == ADD else _meaning(proposal)
    named = verdict.startswith(RENAME)
    box = marks.as_box(proposal | {"tags": [verdict]}, sent)
    box = as_label(box.label, box.xyxy, editable_polygon(outlines.stored_outline(proposal, sent)))
    if verdict == DELETE and kind != "spurious":  # which lies on the label, so the verdict is meant for that
        return Effect(verdict, refusal="Only a label can be deleted. Reject a prediction or suggestion instead.")
    if named and not verdict.removeprefix(RENAME).strip():
        return Effect(verdict, refusal=NO_NAME)
    if area(box.xyxy) <= 0:
        return Effect(verdict, refusal="This box has no area inside the image.")
    kept = {str(label["_id"]): marks.as_box(label, sent) for label in marks.live_labels(document)}
    boxes = accept(kept, (), [Accepted(kind, box.label, box.xyxy, target, named, box.shapes)]).boxes
    before = kept.get(target or "")
    if len(boxes) < len(kept):
        return Effect(verdict, before, None, target)
    if len(boxes) > len(kept):
        return Effect(verdict, None, boxes[-1])
    if after := next((new for old, new in zip(kept.values(), boxes, strict=True) if new != old), None):
        return Effect(verdict, before, after, target)
    if kind == "spurious":
        return Effect(verdict, refusal="The label is that way already.")
    return Effect(verdict, refusal="This defect has that label already. To replace the label, delete it first.")


def _meaning(proposal: Document) -> tuple[str, str | None]:
    """Its kind, as `accept` knows them, and the id of the label that it speaks of."""
    for model in MODELS:
        cause = proposal.get(model.cause)
        if proposal.get(model.key) == "tp":
            return "matched", proposal[f"{model.key}_id"]
        if cause in ("wrong_class", "badly_placed", "duplicate"):
            return "matched" if cause == "duplicate" else cause, proposal[model.near]
    target = proposal.get("target_id")
    return proposal.get("kind") or ("matched" if target else "missing"), target


def _carry_out(effect: Effect, document: Document, sent: Sample) -> Effect:
    if effect.before is None:
        if effect.after is None:
            return effect
        return replace(effect, label_id=str(marks.add_label(document, effect.after, sent)["_id"]))
    label = touched_label(effect, document, sent)
    assert label
    if effect.after is None:
        marks.set_verdict(label, DELETE)
    else:
        marks.change_label(label, effect.before, effect.after, sent)
    return effect


def _take_back(effect: Effect, document: Document, sent: Sample) -> None:
    label = touched_label(effect, document, sent)
    if effect.before and effect.after is None:
        if label is None:  # the deletion was applied
            marks.add_label(document, effect.before, sent)
        elif marks.is_deleted(label):
            marks.set_verdict(label, None)
    elif label and effect.before and effect.after:
        marks.change_label(label, effect.after, effect.before, sent)
    elif label:
        schema.detections(document, schema.TRUTH).remove(label)


def touched_label(effect: Effect, document: Document, sent: Sample) -> Document | None:
    """The label that an effect is about. Once the change is applied and loaded again, that has another id."""
    if (box := effect.after or effect.before) is None:
        return None
    labels, id_ = marks.labels(document), ObjectId(effect.label_id)
    return next((label for label in labels if label["_id"] == id_), None) or marks.find_label(labels, box, sent)


def label_refusal(label: Document, verdict: str) -> str:
    """Why that verdict on a label would do nothing. Empty if it stands."""
    if verdict in (REJECT, ADD):
        return "This is a label. Accept it, delete it or change its class."
    if verdict.startswith(RENAME):
        name = verdict.removeprefix(RENAME).strip()
        if not name or name == label.get("label"):
            return f"The label is '{name}' already." if name else NO_NAME
    return ""


def star_refusal(sent: Sample) -> str:
    if sent.split in ("val", "test"):
        return f"A star has no effect here: images of '{sent.split}' never enter training."
    return ""


def not_followed(document: Document, sent: Sample) -> list[str]:
    """Tags from FiftyOne's menu or from Python are not checked as they are given. These ones do nothing."""
    notes = [f"'{tag}' is on the image. Tag a box instead." for tag in marks.verdicts(document)]
    if HARD in marks.all_tags(document):
        notes.append(star_refusal(sent))
    loaded = marks.loaded_boxes(sent)
    for label in marks.labels(document):
        given, box = marks.verdicts(label), marks.as_box(label, sent)
        notes += [_CONTRADICTION] if _contradict(given) else [label_refusal(label, verdict) for verdict in given]
        if label["_id"] not in loaded and not marks.is_deleted(label) and not (box.label and area(box.xyxy) > 0):
            notes.append("A new box has no class or no area, so it is not taken. Fix it or delete it.")
    for proposal in schema.proposals(document):
        if _contradict(marks.verdicts(proposal)):
            notes.append(_CONTRADICTION)
        elif effect := effect_of(proposal):
            notes.append(effect.refusal)
    return [note for note in notes if note]
