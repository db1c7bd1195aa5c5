"""Images and whole lots in which the model sees a class, and nobody labelled it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.overlap import overlapping, shared_area
from nodule_data.evaluation.suspects.doubts import LIKELY, MISSING
from nodule_data.evaluation.suspects.lots import best_run
from nodule_data.evaluation.suspects.trust import Trust

_COVERED = 0.5  # a prediction lies on labels if they cover this much of it
_SILENCE = 0.25  # what an image in which the model sees none takes from the evidence; one sighting adds 1
_LEAST_FALSE = 0.15  # the share of false alarms that is always allowed for: neighbouring images look alike
_BY_CHANCE = 1e-4


class UnlabelledClass(NamedTuple):
    images: np.ndarray
    guesses: np.ndarray  # the class's predictions on these images that lie on no label


def _on_no_label(truth: Boxes, objects: Boxes) -> np.ndarray:
    pairs = overlapping(objects, truth)
    return np.bincount(pairs.first, shared_area(objects, truth, pairs), len(objects)) < _COVERED * objects.area


def lone_sightings(truth: Boxes, objects: Boxes, trust: Trust, rows: pd.DataFrame) -> pd.DataFrame:
    """The `rows` that add a class to an image that lacks it, with at least the suspicion that their score gives.

    Planted errors seldom take a whole class from an image, so the classifiers learn too little about these. The trust
    is squared, since it was measured where the class is present, and false alarms are commoner where it is not.
    """
    labelled = pd.MultiIndex.from_arrays([truth.image, truth.label])
    lone = _on_no_label(truth, objects) & ~pd.MultiIndex.from_arrays([objects.image, objects.label]).isin(labelled)
    rows = rows[(rows.kind == MISSING) & rows.guess.isin(np.flatnonzero(lone))]
    return rows.assign(suspicion=np.maximum(rows.suspicion.to_numpy(), trust.chance[rows.guess] ** 2))


def find_unlabelled_classes(
    truth: Boxes, objects: Boxes, trust: Trust, orders: list[np.ndarray]
) -> list[UnlabelledClass]:
    images, free = len(orders[0]), _on_no_label(truth, objects)
    believed = (trust.chance >= LIKELY) & (free | trust.has_label)
    lots = []
    for label in np.unique(objects.label[believed]):
        own = objects.label == label
        labelled = np.bincount(truth.image[truth.label == label], minlength=images) > 0
        sightings = np.bincount(objects.image[own & believed], minlength=images)
        # Many sightings on one image are less than as many on several: they may have one cause.
        evidence = np.log2(1 + sightings) * ~labelled
        barrier = -evidence.sum() - 1
        merit = np.where(labelled, barrier, np.where(sightings > 0, evidence, -_SILENCE))
        while len(run := best_run(merit, orders)):
            merit[run] = barrier
            elsewhere = int((merit > 0).sum())
            false_alarms = elsewhere / max(elsewhere + int((labelled & (sightings > 0)).sum()), 1)
            if max(false_alarms, _LEAST_FALSE) ** evidence[run].sum() > _BY_CHANCE:
                break
            lots.append(UnlabelledClass(run, np.flatnonzero(own & free & np.isin(objects.image, run))))
    return lots
