"""The names, ids and coordinates that the App's documents use."""

import hashlib
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any

from bson import ObjectId
from msgspec import Struct

from nodule_data.dataset.model import XYXY, Sample

Document = dict[str, Any]

TRUTH, SUGGESTIONS = "ground_truth", "suggestions"
NEAR_MISSES = "near_misses"  # predictions under the threshold that lie on a missed defect
WHY = "why"  # a patch's cause or kind, or an image's commonest cause
ACCEPT, REJECT, DELETE, HARD, RENAME = "accept", "reject", "delete", "hard", "class:"


class Model(Struct, frozen=True):
    """The fields of one detector. FiftyOne keeps a box's outcome under `key`, and its match under `key`_id."""

    key: str
    field: str
    below: str  # the field of predictions under the threshold
    cause: str
    near: str  # the id of the box that explains an error


MODELS = (
    Model("eval", "predictions", "below_threshold", "cause", "near_id"),
    Model("other", "other_predictions", "other_below_threshold", "other_cause", "other_near_id"),
)
PROPOSAL_FIELDS = (SUGGESTIONS, NEAR_MISSES, *(field for model in MODELS for field in (model.field, model.below)))
LABEL_FIELDS = (TRUTH, *PROPOSAL_FIELDS)

_pack = struct.Struct("<4d").pack


def is_verdict(tag: str) -> bool:
    return tag in (ACCEPT, REJECT, DELETE, HARD) or tag.startswith(RENAME)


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


def detections(document: Document, field: str) -> list[Document]:
    return (document.get(field) or {}).get("detections") or []


def wrap(items: list[Document]) -> Document:
    return {"_cls": "Detections", "detections": items}
