"""A reviewer's work on one image: carried over a reload, and read as edits."""

import numpy as np
from msgspec.structs import replace

from nodule_data.annotation.edits import NEW, ImageEdits
from nodule_data.annotation.merge import SAME_DEFECT
from nodule_data.dataset.geometry import area, clip, same_place
from nodule_data.dataset.model import Box, Sample
from nodule_data.evaluation.overlap import iou_matrix
from nodule_data.review_app import schema
from nodule_data.review_app.schema import (
    ACCEPT,
    DELETE,
    HARD,
    MODELS,
    PROPOSAL_FIELDS,
    REJECT,
    RENAME,
    SUGGESTIONS,
    TRUTH,
    Document,
    detections,
    to_pixels,
)
from nodule_data.system.findings import Finding

# The App stores fractions of the image, so an untouched box comes back a rounding error away.
_UNMOVED_PX = 0.01
_OUTCOME_KEYS = frozenset(
    key for m in MODELS for key in (m.key, f"{m.key}_id", f"{m.key}_iou", m.cause, m.near, "explains")
)


def _is_edited(detection: Document, box: Box, sent: Sample) -> bool:
    return detection.get("label") != box.label or not same_place(to_pixels(detection, sent), box.xyxy, _UNMOVED_PX)


def _labels(document: Document) -> list[Document]:
    # The App saves a new label before its box is drawn.
    return [detection for detection in detections(document, TRUTH) if detection.get("bounding_box")]


def is_marked(document: Document, sent: Sample) -> bool:
    """Whether anything was tagged, moved, renamed, drawn or deleted."""
    if document.get("tags") or any(d.get("tags") for f in schema.LABEL_FIELDS for d in detections(document, f)):
        return True
    labels = _labels(document)
    return [d["_id"] for d in labels] != schema.truth_ids(sent) or any(
        _is_edited(detection, box, sent) for detection, box in zip(labels, sent.boxes, strict=True)
    )


def carry_over(old: Document, sent: Sample, new: Document, sample: Sample) -> int:
    """Put the marks of `old`, which was loaded from `sent`, on `new`. Returns how many no longer have a box."""
    new["tags"] = old.get("tags") or []
    _carry_proposals(old, new)
    return _carry_labels(old, sent, new, sample)


def _carry_labels(old: Document, sent: Sample, new: Document, sample: Sample) -> int:
    loaded = dict(zip(schema.truth_ids(sent), sent.boxes, strict=True))
    fresh = {detection["_id"]: detection for detection in detections(new, TRUTH)}
    labels, lost = _labels(old), 0
    arrived = [detection for id_, detection in fresh.items() if id_ not in loaded]
    for deleted in loaded.keys() - {detection["_id"] for detection in labels}:
        fresh.pop(deleted, None)
    for detection in labels:
        id_, tags = detection["_id"], detection.get("tags") or []
        edited = id_ not in loaded or _is_edited(detection, loaded[id_], sent)
        if id_ in fresh:
            fresh[id_].update(tags=tags, label=detection.get("label"), bounding_box=detection["bounding_box"])
        elif DELETE not in tags and (edited or tags):
            # The source changed. If it now holds this very box, the fix was applied.
            label, xyxy = _renamed(detection) or detection.get("label"), to_pixels(detection, sent)
            twin = next((d for d in arrived if d["label"] == label and same_place(to_pixels(d, sample), xyxy)), None)
            if twin:
                twin["tags"] = [tag for tag in tags if not tag.startswith(RENAME)]
            elif id_ not in loaded:
                fresh[id_] = detection
            else:
                lost += 1
    new[TRUTH] = schema.wrap(list(fresh.values()))
    return lost


def _carry_proposals(old: Document, new: Document) -> None:
    fresh = {detection["_id"]: detection for field in PROPOSAL_FIELDS for detection in detections(new, field)}
    for field in PROPOSAL_FIELDS:
        for detection in detections(old, field):
            if not (tags := detection.get("tags")):
                continue
            if (same := fresh.get(detection["_id"])) is not None:
                same.update(tags=tags, label=detection["label"], bounding_box=detection["bounding_box"])
                continue
            # It stays, without an outcome, so that it counts in no evaluation.
            kept = {key: value for key, value in detection.items() if key not in _OUTCOME_KEYS}
            home = next((model.below for model in MODELS if model.field == field), field)
            new.setdefault(home, schema.wrap([]))["detections"].append(kept)


def _renamed(detection: Document) -> str | None:
    """The class that the latest `class:` tag asks for."""
    names = [tag.removeprefix(RENAME).strip() for tag in detection.get("tags") or () if tag.startswith(RENAME)]
    return names[-1] if names else None


def read_edits(document: Document, sent: Sample) -> tuple[ImageEdits, list[Finding]]:
    """What the image should hold now, and the marks that were not followed."""
    loaded = dict(zip(schema.truth_ids(sent), sent.boxes, strict=True))
    image_tags = document.get("tags") or ()
    notes = [f"'{tag}' is on the image. Tag a box instead." for tag in image_tags if _needs_a_box(tag)]
    hard = HARD in image_tags
    boxes: dict[str, Box] = {}
    drawn: list[Box] = []
    accepted: list[Box] = []
    for detection in _labels(document):
        tags = detection.get("tags") or ()
        hard |= HARD in tags
        if DELETE in tags and not (HARD in tags or _renamed(detection)):
            continue
        if DELETE in tags:
            notes.append("a label has 'delete' and another verdict, so it is kept. Remove one of the tags.")
        if (box := loaded.get(detection["_id"])) is None:
            drawn.append(_as_box(detection, sent))
            continue
        now = _as_box(detection, sent)
        moved = not same_place(to_pixels(detection, sent), box.xyxy, _UNMOVED_PX) and area(now.xyxy) > 0
        boxes[str(detection["_id"])] = replace(box, label=now.label or box.label, xyxy=now.xyxy if moved else box.xyxy)
    for field in PROPOSAL_FIELDS:
        for proposal in detections(document, field):
            tags = proposal.get("tags") or ()
            hard |= HARD in tags
            if ACCEPT in tags or _renamed(proposal):
                if REJECT in tags or DELETE in tags:
                    notes.append("a box is both accepted and rejected, so it is not taken. Remove one of the tags.")
                else:
                    _accept(proposal, sent, boxes, accepted)
            elif DELETE in tags and field == SUGGESTIONS and proposal.get("kind") == "spurious":
                boxes.pop(proposal["target_id"], None)  # the suggestion lies on the label, so this is meant for it
    result = list(boxes.values())
    for number, box in enumerate(drawn + accepted):
        alike = [other.xyxy for other in result if other.label == box.label]
        if not box.label or area(box.xyxy) <= 0:
            notes.append("a new box has no class or no area, so it is not taken. Mend it or delete it.")
        elif any(same_place(box.xyxy, xyxy) for xyxy in alike):
            continue
        elif number >= len(drawn) and alike and iou_matrix(np.array([box.xyxy]), np.array(alike)).max() >= SAME_DEFECT:
            notes.append("an accepted box lies on a label of its class, so it is not added. Delete that label first.")
        else:
            result.append(box)
    findings = [Finding("unclear-verdict", "warning", sent.name, note) for note in notes]
    return ImageEdits(sent, tuple(result), hard=hard), findings


def _needs_a_box(tag: str) -> bool:
    return schema.is_verdict(tag) and tag != HARD


def _as_box(detection: Document, sent: Sample) -> Box:
    label = _renamed(detection) or detection.get("label") or ""
    return Box(label, clip(to_pixels(detection, sent), sent.width, sent.height), NEW)


def _accept(proposal: Document, sent: Sample, boxes: dict[str, Box], accepted: list[Box]) -> None:
    box, kind = _as_box(proposal, sent), proposal.get("kind")
    target = proposal.get("target_id")
    for model in MODELS:
        if proposal.get(model.key) == "tp":
            kind, target = "matched", proposal[f"{model.key}_id"]
        elif proposal.get(model.cause) == "wrong_class":
            kind, target = "wrong_class", proposal.get(model.near)
    if target is None:
        accepted.append(box)
    elif target not in boxes:
        if "kind" not in proposal:  # a prediction, in whose favour the label was deleted
            accepted.append(box)
    elif _renamed(proposal) or kind == "wrong_class":
        boxes[target] = replace(boxes[target], label=box.label)
    elif kind == "badly_placed":
        boxes[target] = replace(boxes[target], xyxy=box.xyxy)
    elif kind == "spurious":
        del boxes[target]
