"""A reviewer's work on one image, read from its document.

The labels in the document are what the image should hold, but for those tagged `delete` or `class:NAME`. A verdict on
a prediction or suggestion changes those labels when it is given (see `effects`), and is only a note from then on.
"""

from bson import ObjectId
from msgspec.structs import replace

from nodule_data.annotation.edits import NEW, ImageEdits
from nodule_data.converters.edits.shapes import redrawn
from nodule_data.converters.outlines import label_outline
from nodule_data.dataset.geometry import UNTOUCHED_PX, area, clip, same_box, same_place
from nodule_data.dataset.model import Box, Sample, Shape
from nodule_data.review_app import outlines, schema
from nodule_data.review_app.schema import DELETE, EFFECT, HARD, OUTLINE, RENAME, TRUTH, Document, tags_of, to_pixels


def labels(document: Document) -> list[Document]:
    # FiftyOne can hold a label that has no box.
    return [detection for detection in schema.detections(document, TRUTH) if detection.get("bounding_box")]


def live_labels(document: Document) -> list[Document]:
    return [label for label in labels(document) if not is_deleted(label)]


def loaded_boxes(sent: Sample) -> dict[ObjectId, Box]:
    return dict(zip(schema.truth_ids(sent), sent.boxes, strict=True))


def verdicts(detection: Document) -> list[str]:
    return [tag for tag in tags_of(detection) if schema.is_verdict(tag)]


def set_verdict(detection: Document, verdict: str | None) -> None:
    """Its other tags stay, and so does its star."""
    kept = [tag for tag in tags_of(detection) if not schema.is_verdict(tag)]
    detection["tags"] = [*kept, verdict] if verdict else kept


def is_deleted(label: Document) -> bool:
    return verdicts(label) == [DELETE]


def new_class(detection: Document) -> str | None:
    """The class that the latest `class:` tag asks for."""
    names = [tag.removeprefix(RENAME).strip() for tag in tags_of(detection) if tag.startswith(RENAME)]
    return names[-1] if names else None


def as_box(detection: Document, sent: Sample) -> Box:
    label = new_class(detection) or detection.get("label") or ""
    rings = outlines.stored_outline(detection, sent) if OUTLINE in detection else ()
    shapes = tuple(Shape("polygon", tuple(map(tuple, ring.astype(float).round(2).tolist()))) for ring in rings)
    return Box(label, clip(to_pixels(detection, sent), sent.width, sent.height), NEW, shapes)


def find_label(among: list[Document], box: Box, sent: Sample) -> Document | None:
    return next((label for label in among if same_box(as_box(label, sent), box)), None)


def add_label(document: Document, box: Box, sent: Sample) -> Document:
    label = schema.detection(ObjectId(), box.label, box.xyxy, sent)
    _give_outline(label, box, sent)
    document[TRUTH] = schema.wrap([*schema.detections(document, TRUTH), label])
    return label


def change_label(label: Document, before: Box, after: Box, sent: Sample) -> None:
    """Give it what differs between `before` and `after`: the class, the place or the outline."""
    if after.label != before.label:
        label["label"] = after.label
        label["tags"] = [tag for tag in tags_of(label) if not tag.startswith(RENAME)]
    if after.xyxy != before.xyxy:
        label["bounding_box"] = schema.to_relative(after.xyxy, sent)
    if after.shapes != before.shapes:
        _give_outline(label, after, sent)


def _give_outline(label: Document, box: Box, sent: Sample) -> None:
    """If the box has none, a label that was loaded with an outline has that one again."""
    outlines.store_outline(label, label_outline(box, sent.width, sent.height), sent)
    outlines.paint_mask(label, outlines.shares_of(label, loaded_boxes(sent).get(label["_id"]), sent))


def is_edited(label: Document, box: Box | None, sent: Sample) -> bool:
    """Whether a label was drawn, or differs from the `box` that it was loaded as."""
    return box is None or label.get("label") != box.label or OUTLINE in label or _is_moved(label, box, sent)


def _is_moved(label: Document, box: Box, sent: Sample) -> bool:
    # The App stores fractions of the image, so an untouched box comes back a rounding error away.
    return not same_place(to_pixels(label, sent), box.xyxy, UNTOUCHED_PX)


def all_tags(document: Document) -> set[str]:
    """Those of the image and of its boxes."""
    return {tag for item in (document, *labels(document), *schema.proposals(document)) for tag in tags_of(item)}


def is_marked(document: Document, sent: Sample) -> bool:
    """Whether anything was tagged, moved, renamed, drawn or deleted."""
    if all_tags(document) or any(proposal.get(EFFECT) for proposal in schema.proposals(document)):
        return True
    now = labels(document)
    return [label["_id"] for label in now] != schema.truth_ids(sent) or any(
        is_edited(label, box, sent) for label, box in zip(now, sent.boxes, strict=True)
    )


def read_edits(document: Document, sent: Sample) -> ImageEdits:
    """What the image should hold now."""
    loaded, kept, drawn = loaded_boxes(sent), [], []
    for label in live_labels(document):
        now = as_box(label, sent)
        if (box := loaded.get(label["_id"])) is None:
            drawn.append(now)
            continue
        moved = _is_moved(label, box, sent) and area(now.xyxy) > 0
        box = replace(box, label=now.label or box.label, xyxy=now.xyxy if moved else box.xyxy)
        kept.append(redrawn(box, now.shapes))
    for box in drawn:
        if box.label and area(box.xyxy) > 0 and not any(same_box(box, other) for other in kept):
            kept.append(box)
    return ImageEdits(sent, tuple(kept), hard=HARD in all_tags(document))
