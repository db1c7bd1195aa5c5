"""The names, ids and coordinates that the App's documents use."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from bson import ObjectId
from msgspec import Struct

from nodule_data.dataset.model import XYXY, Sample

Document = dict[str, Any]

TRUTH, SUGGESTIONS = "ground_truth", "suggestions"
# These two are empty on an image. Saved views fill them for each patch.
NEIGHBOURS = "neighbours"  # the other labels under the box that merged a missed defect with them
SURROUNDINGS = "surroundings"  # a square round the patch, which keeps a thin defect's tile wide enough for its words
WHY = "why"  # a box's cause or kind in plain words, or an image's commonest cause
ACCEPT, ADD, REJECT, DELETE, RENAME = "accept", "add", "reject", "delete", "class:"
HARD = "hard"  # the star, which goes with any verdict
CHECKED = "checked"  # on an image that was accepted as a whole
APPLIED = "applied"  # a tag that only shows what `apply` has written
FORMER_CLASS = "former_class"  # on a label whose new class outlived a reload, so that the verdict can be cleared
EFFECT = "effect"  # on a prediction or suggestion: what its verdict did to the labels
OUTLINE, MASK = "outline", "mask"  # see `outlines`


class Model(Struct, frozen=True):
    """The fields of one detector. FiftyOne keeps a box's outcome under `key`, and its match under `key`_id."""

    key: str
    field: str
    below: str  # the field of predictions under the threshold
    near_misses: str  # the field of those among them that lie on a missed defect
    cause: str
    near: str  # the id of the box that explains an error


MODELS = (
    Model("eval", "predictions", "below_threshold", "near_misses", "cause", "near_id"),
    Model("other", "other_predictions", "other_below_threshold", "other_near_misses", "other_cause", "other_near_id"),
)
PROPOSAL_FIELDS = (SUGGESTIONS, *(field for m in MODELS for field in (m.field, m.near_misses, m.below)))
LABEL_FIELDS = (TRUTH, *PROPOSAL_FIELDS)
# The attributes in which a box names another: the one that it matches, or that explains it.
LINKS = ("target_id", *(name for model in MODELS for name in (model.near, f"{model.key}_id")))

_pack = struct.Struct("<4d").pack


def is_verdict(tag: str) -> bool:
    return tag in (ACCEPT, ADD, REJECT, DELETE) or tag.startswith(RENAME)


def tags_of(tagged: Document) -> list[str]:
    """The tags that a person gave to an image or a box."""
    return [tag for tag in tagged.get("tags") or () if tag != APPLIED]


def make_id(data: bytes) -> ObjectId:
    return ObjectId(hashlib.blake2b(data, digest_size=12).digest())


def sample_id(name: str) -> ObjectId:
    return make_id(name.encode())


def label_ids(scope: str, name: str, labels: Sequence[str], boxes: Sequence[Sequence[float]]) -> list[ObjectId]:
    """Ids made from content, so that a verdict finds its box again after a reload, and never another box."""
    prefix = f"{scope}/{name}/".encode()
    keys = [prefix + _pack(*xyxy) + label.encode() for label, xyxy in zip(labels, boxes, strict=True)]
    if len(set(keys)) < len(keys):
        # The number of twins is part of the id: once one is deleted, the other must not inherit its verdict.
        twins, seen = Counter(keys), Counter[bytes]()
        for index, key in enumerate(keys):
            seen[key] += 1
            keys[index] = key if twins[key] == 1 else b"%d/%d/%s" % (seen[key], twins[key], key)
    return list(map(make_id, keys))


def truth_ids(sample: Sample) -> list[ObjectId]:
    return label_ids(TRUTH, sample.name, [box.label for box in sample.boxes], [box.xyxy for box in sample.boxes])


def to_relative(xyxy: Sequence[float], sample: Sample) -> list[float]:
    x0, y0, x1, y1 = xyxy
    return [x0 / sample.width, y0 / sample.height, (x1 - x0) / sample.width, (y1 - y0) / sample.height]


def to_pixels(detection: Document, sample: Sample) -> XYXY:
    x, y, width, height = detection["bounding_box"]
    x0, y0, x1, y1 = x * sample.width, y * sample.height, (x + width) * sample.width, (y + height) * sample.height
    return round(x0, 4), round(y0, 4), round(x1, 4), round(y1, 4)


def detection(id_: ObjectId, label: str, xyxy: Sequence[float], sample: Sample) -> Document:
    return {
        "_id": id_,
        "_cls": "Detection",
        "tags": [],
        "label": label,
        "bounding_box": to_relative(xyxy, sample),
    }


def detections(document: Document, field: str) -> list[Document]:
    return (document.get(field) or {}).get("detections") or []


def proposals(document: Document) -> Iterator[Document]:
    for field in PROPOSAL_FIELDS:
        yield from detections(document, field)


def wrap(items: list[Document]) -> Document:
    return {"_cls": "Detections", "detections": items}
