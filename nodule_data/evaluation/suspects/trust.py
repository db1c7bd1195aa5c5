"""How far each prediction can be believed, judged by the labels."""

from typing import NamedTuple

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.overlap import overlapping

_SAME_OBJECT = 0.5  # IoU
_LEAST_LABELLED = 5  # predictions of a class, to know what its scores mean


class Trust(NamedTuple):
    has_label: np.ndarray
    chance: np.ndarray  # how often a prediction of this class and score has a label; 0 where that is not known


def trust_in(objects: Boxes, truth: Boxes) -> Trust:
    """Only images in which a class is labelled tell what its scores mean: in others it may have been left out."""
    from sklearn.isotonic import IsotonicRegression

    pairs = overlapping(objects, truth, _SAME_OBJECT)
    alike = objects.label[pairs.first] == truth.label[pairs.second]
    has_label, chance = np.bincount(pairs.first[alike], minlength=len(objects)) > 0, np.zeros(len(objects))
    for label in np.flatnonzero(np.bincount(objects.label[has_label]) >= _LEAST_LABELLED):
        own = objects.label == label
        known = own & np.isin(objects.image, truth.image[truth.label == label])
        curve = IsotonicRegression(out_of_bounds="clip").fit(objects.score[known], has_label[known])
        chance[own] = curve.predict(objects.score[own])
    return Trust(has_label, chance)
