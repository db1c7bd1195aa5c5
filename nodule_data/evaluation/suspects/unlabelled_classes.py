"""Lots in which the model sees a class again and again, and nobody labelled it."""

from typing import NamedTuple

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.overlap import overlapping, shared_area
from nodule_data.evaluation.suspects.lots import best_run

_SAME_OBJECT = 0.5  # IoU
_COVERED = 0.5  # a prediction lies on labels if they cover this much of it
_CONFIDENT = 0.25  # a quantile of the scores of the class's predictions that have their label
_LEAST_LABELLED = 5  # predictions of a class, to know what its scores mean
_SILENCE = 0.25  # what an image in which the model sees none takes from the evidence; one sighting adds 1
_LEAST_FALSE = 0.15  # the share of false alarms that is always allowed for: neighbouring images look alike
_BY_CHANCE = 1e-4


class UnlabelledClass(NamedTuple):
    images: np.ndarray
    guesses: np.ndarray  # the class's predictions on these images that lie on no label
    chance: np.ndarray  # for each, how often a prediction as strong has its label in other images


def find_unlabelled_classes(truth: Boxes, predicted: Boxes, orders: list[np.ndarray]) -> list[UnlabelledClass]:
    """`predicted` holds one box for each object."""
    from sklearn.isotonic import IsotonicRegression

    images, pairs = len(orders[0]), overlapping(predicted, truth)
    fitting = (pairs.iou >= _SAME_OBJECT) & (predicted.label[pairs.first] == truth.label[pairs.second])
    has_label = np.bincount(pairs.first[fitting], minlength=len(predicted)) > 0
    free = np.bincount(pairs.first, shared_area(predicted, truth, pairs), len(predicted)) < _COVERED * predicted.area
    lots = []
    for label in np.flatnonzero(np.bincount(predicted.label[has_label]) >= _LEAST_LABELLED):
        own = predicted.label == label
        labelled = np.bincount(truth.image[truth.label == label], minlength=images) > 0
        confident = own & (predicted.score >= np.quantile(predicted.score[own & has_label], _CONFIDENT))
        sightings = np.bincount(predicted.image[confident & (free | has_label)], minlength=images)
        # Many sightings on one image are less than as many on several: they may have one cause.
        evidence = np.log2(1 + sightings) * ~labelled
        merit = np.where(labelled, -evidence.sum() - 1, np.where(sightings > 0, evidence, -_SILENCE))
        known = own & labelled[predicted.image]
        precision = IsotonicRegression(out_of_bounds="clip").fit(predicted.score[known], has_label[known])
        while len(run := best_run(merit, orders)):
            merit[run] = -evidence.sum() - 1
            elsewhere = (merit > 0).sum()
            false_alarms = max(elsewhere / (elsewhere + (labelled & (sightings > 0)).sum()), _LEAST_FALSE)
            if false_alarms ** evidence[run].sum() > _BY_CHANCE:
                break
            guesses = np.flatnonzero(own & free & np.isin(predicted.image, run))
            lots.append(UnlabelledClass(run, guesses, precision.predict(predicted.score[guesses])))
    return lots
