"""Labels corrupted in the four ways that `suspects` learns from, and how many of those a ranking finds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.dataset.geometry import clip
from nodule_data.dataset.model import XYXY, Box, Dataset, Sample
from nodule_data.evaluation.overlap import iou_matrix
from nodule_data.evaluation.suspects.doubts import KINDS

SHARE = 0.10
SHIFT, SHIFTED_IOU = 0.15, (0.4, 0.8)  # the spread of centre and size, in box sizes; the overlap left afterwards
OTHER = "other"  # the wrong name, in a set that has one class


class Error(NamedTuple):
    image: str
    kind: str
    box_id: int  # of the corrupted label; -1 if it was deleted
    originals: tuple[XYXY, ...]  # the true boxes that it hides


def _shifted(box: XYXY, sample: Sample, rng: np.random.Generator) -> XYXY:
    centre, size = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
    while True:
        middle, sides = rng.normal(centre, SHIFT * size), rng.normal(size, SHIFT * size).clip(1)
        moved = clip((*(middle - sides / 2).tolist(), *(middle + sides / 2).tolist()), sample.width, sample.height)
        if SHIFTED_IOU[0] <= iou_matrix(moved, box)[0, 0] <= SHIFTED_IOU[1]:
            return moved


def _stray(box: XYXY, sample: Sample, rng: np.random.Generator) -> XYXY:
    """A box of the same size, anywhere that it does not pass for a real one."""
    size, real = np.subtract(box[2:], box[:2]), [box.xyxy for box in sample.boxes]
    while True:
        corner = rng.random(2) * (np.array([sample.width, sample.height]) - size)
        stray = (*corner.tolist(), *(corner + size).tolist())
        if iou_matrix(stray, real).max() < SHIFTED_IOU[0]:
            return stray
        size = size * 0.98  # a box as large as its image fits nowhere else


def corrupt(dataset: Dataset, seed: int) -> tuple[Dataset, list[Error]]:
    """A tenth as many errors as there are boxes, in equal numbers of each kind."""
    rng, errors, samples = np.random.default_rng(seed), [], []
    classes = dataset.classes if len(dataset.classes) > 1 else (*dataset.classes, OTHER)
    fates = np.full(dataset.box_count, "", object)
    count = round(SHARE * len(fates))
    fates[rng.permutation(len(fates))[:count]] = np.resize(list(KINDS), count)
    fate = iter(fates)
    for sample in dataset.samples:
        boxes: list[Box] = []
        for box in sample.boxes:
            kind, new = next(fate), Box(box.label, box.xyxy, len(boxes))
            if kind == "spurious":
                boxes.append(new)
                new = Box(box.label, _stray(box.xyxy, sample, rng), len(boxes))
            elif kind == "badly_placed":
                new = replace(new, xyxy=_shifted(box.xyxy, sample, rng))
            elif kind == "wrong_class":
                new = replace(new, label=str(rng.choice([name for name in classes if name != box.label])))
            if kind != "missing":
                boxes.append(new)
            if kind:
                originals = () if kind == "spurious" else (box.xyxy,)
                errors.append(Error(sample.name, kind, -1 if kind == "missing" else new.id, originals))
        samples.append(replace(sample, boxes=tuple(boxes)))
    return replace(dataset, samples=tuple(samples), classes=classes), errors


def hits(flags: pd.DataFrame, errors: list[Error]) -> np.ndarray:
    """For each flag (image, box_id, corners), the position of the error that it points to, or -1.

    A flag on a label points to it. A proposed box points to an error whose original it overlaps at IoU 0.5.
    """
    on_label = {(error.image, error.box_id): place for place, error in enumerate(errors) if error.box_id >= 0}
    result = np.array([on_label.get(key, -1) for key in zip(flags.image, flags.box_id, strict=True)], int)
    originals: dict[str, list[tuple[int, XYXY]]] = {}
    for place, error in enumerate(errors):
        originals.setdefault(error.image, []).extend((place, box) for box in error.originals)
    corners, proposed = flags[CORNERS].to_numpy(), flags.box_id.to_numpy() < 0
    for image, rows in flags.groupby("image").indices.items():
        if originals.get(image) and len(rows := rows[proposed[rows]]):
            places, boxes = zip(*originals[image], strict=True)
            iou = iou_matrix(corners[rows], boxes)
            result[rows] = np.where(iou.max(1) >= 0.5, np.array(places)[iou.argmax(1)], -1)
    return result


def recall_at(flags: pd.DataFrame, dataset: Dataset, errors: list[Error], rate: float) -> dict[str, float]:
    """The share of errors found, in all and by kind, while false flags stay under `rate` of the sound labels.

    Only the images of `dataset` count. Flags of equal suspicion are taken in random order.
    """
    names = {sample.name for sample in dataset.samples}
    errors = [error for error in errors if error.image in names]
    flags = flags[flags.image.isin(names)].sample(frac=1, random_state=0)
    hit = hits(flags.sort_values("suspicion", ascending=False, kind="stable"), errors)
    sound = dataset.box_count - sum(error.box_id >= 0 for error in errors)
    found = np.isin(np.arange(len(errors)), hit[np.cumsum(hit < 0) < rate * sound])
    kinds = np.array([error.kind for error in errors])
    return {"all": found.mean(), **{kind: found[kinds == kind].mean() for kind in sorted(set(kinds))}}
