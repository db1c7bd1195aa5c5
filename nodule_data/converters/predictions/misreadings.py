"""Predictions that were written by another convention than they are read by, and would score badly for that alone.

The labels show it: read the other way, the boxes fit them. That is a reason to stop, and never to read them that way,
since a score must not depend on a choice that the labels made.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.converters.predictions.names import listed, numbered
from nodule_data.dataset.geometry import box_iou
from nodule_data.dataset.model import Dataset
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

_IMAGES, _BOXES_AN_IMAGE = 50, 8  # how many are compared
_SAME_DEFECT = 0.5  # IoU
_SOME, _MOST = 0.25, 0.8  # shares of the boxes compared
_TIMES_BETTER = 3
_NO_ACCIDENT = 10  # boxes


def _labels_under(boxes: Boxes, dataset: Dataset) -> dict[int, str | None]:
    """For the rows of the surest predictions on some defective images: the class of the label there, if any."""
    images = [i for i in np.unique(boxes.image).tolist() if i >= 0 and dataset.samples[i].boxes]
    images = images[:: 1 + len(images) // _IMAGES]
    rows = np.flatnonzero(np.isin(boxes.image, images))
    found: dict[int, str | None] = {}
    for image in images:
        labels, own = dataset.samples[image].boxes, rows[boxes.image[rows] == image]
        for row in own[np.argsort(-boxes.score[own], kind="stable")][: min(len(labels), _BOXES_AN_IMAGE)].tolist():
            xyxy = boxes.xyxy[row].tolist()
            iou, label = max((box_iou(xyxy, box.xyxy), box.label) for box in labels)
            found[row] = label if iou >= _SAME_DEFECT else None
    return found


def _share_on_labels(boxes: Boxes, dataset: Dataset) -> float:
    found = _labels_under(boxes, dataset)
    return sum(label is not None for label in found.values()) / max(len(found), 1)


def check_places(boxes: Boxes, other_readings: Iterable[tuple[str, Boxes]], dataset: Dataset, source: object) -> None:
    """Stop if another reading, given with its cause and remedy, puts far more of the boxes on the labels."""
    needed = max(_TIMES_BETTER * _share_on_labels(boxes, dataset), _SOME)
    for message, other in other_readings if needed < 1 else ():
        if _share_on_labels(other, dataset) > needed:
            raise NoduleError(f"{source}: the boxes miss the labels, but would fit them if {message}")


def check_class_ids(boxes: Boxes, ids: np.ndarray, names: Mapping[int, str], dataset: Dataset, source: object) -> None:
    """Stop if the rows' class `ids` do not mean the data's `names`: if they are shifted by one, or are not there."""
    pairs = [(int(ids[row]), label) for row, label in _labels_under(boxes, dataset).items() if label]
    right = sum(names.get(id) == label for id, label in pairs)
    used = list(map(int, np.unique(ids)))
    unknown = [id for id in used if id not in names]
    for shift, remedy in ((1, "Add 1 to"), (-1, "Take 1 from")):
        fitting = [id for id, label in pairs if names.get(id + shift) == label]
        is_telling = bool(unknown) or len(set(fitting)) > 1 or len(fitting) >= _NO_ACCIDENT
        is_better = len(fitting) > _TIMES_BETTER * right and len(fitting) >= _MOST * len(pairs)
        if is_telling and is_better and all(id + shift in names for id in used):
            raise NoduleError(
                f"{source}: its class ids are shifted by one: {fitting[0]} lies on {names[fitting[0] + shift]}, but "
                f"the data's are read as {numbered(names)}. {remedy} each id, or give each row of COCO results a "
                "category_name."
            )
    if unknown:
        raise NoduleError(
            f"{source}: class id {listed(unknown)} is not among the data's: {numbered(names)}. "
            "Give each row of COCO results a category_name, or fix the order with --classes."
        )
    _warn_of_another_order(pairs, right, names, source)


def _warn_of_another_order(pairs: list[tuple[int, str]], right: int, names: Mapping[int, str], source: object) -> None:
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for id, label in pairs:
        votes[id][label] += 1
    seeming = {id: votes[id].most_common(1)[0][0] for id in sorted(votes)}
    fitting = sum(seeming[id] == label for id, label in pairs)
    is_an_order = len(set(seeming.values())) == len(seeming) > 1
    if is_an_order and fitting >= max(_MOST * len(pairs), right + _NO_ACCIDENT):
        log.warning(
            "%s: its class ids are read as %s, but lie on %s. If that is the detector's order, give it with --classes.",
            source,
            numbered(names),
            numbered(seeming),
        )
