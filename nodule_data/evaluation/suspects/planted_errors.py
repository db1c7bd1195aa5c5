"""Label errors made on purpose, as examples of what real ones look like on this data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes, join
from nodule_data.evaluation.suspects.doubts import BADLY_PLACED, MISSING, SOUND, SPURIOUS, WRONG_CLASS

RATE = 0.05  # of each kind, so that most of a label's neighbours stay as they are

_SLIP = (0.2, 0.7)  # how far a badly placed box moves and grows, in its own size


class Planted(NamedTuple):
    labels: Boxes
    kind: np.ndarray
    source: np.ndarray  # the true label that each one came from
    deleted: np.ndarray  # the true labels that are now missing


def plant(truth: Boxes, sides: np.ndarray, classes: int, rng: np.random.Generator) -> Planted:
    """`sides` holds each image's width and height."""
    fate = rng.choice(5, len(truth), p=[RATE] * 4 + [1 - 4 * RATE])
    fate[truth.crowd | ((fate == WRONG_CLASS) & (classes < 2))] = SOUND
    limits = sides[truth.image]

    slip = rng.normal(size=(len(truth), 4))
    slip *= (rng.uniform(*_SLIP, len(truth)) / np.linalg.norm(slip, axis=1))[:, None]
    centre, size = truth.xyxy[:, :2] + (0.5 + slip[:, :2]) * truth.wh, truth.wh * np.exp(slip[:, 2:])
    slipped = np.hstack([centre - size / 2, centre + size / 2]).clip(0, np.tile(limits, 2))
    renamed = (truth.label + rng.integers(1, max(classes, 2), len(truth))) % classes
    changed = replace(
        truth,
        xyxy=np.where((fate == BADLY_PLACED)[:, None], slipped, truth.xyxy),
        label=np.where(fate == WRONG_CLASS, renamed, truth.label),
    )
    corner = rng.random((len(truth), 2)) * (limits - truth.wh)
    strays = replace(truth, xyxy=np.hstack([corner, corner + truth.wh]))

    kept, copied = np.flatnonzero(fate != MISSING), np.flatnonzero(fate == SPURIOUS)
    labels = join([changed[kept], strays[copied]])
    kind = np.append(np.where(fate == SPURIOUS, SOUND, fate)[kept], fate[copied])
    order = np.argsort(labels.image, kind="stable")
    return Planted(labels[order], kind[order], np.append(kept, copied)[order], np.flatnonzero(fate == MISSING))
