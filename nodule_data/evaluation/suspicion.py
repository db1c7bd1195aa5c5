"""How far a model's out-of-sample predictions speak against each label.

Scores and overlaps mean different things for each model and each kind of defect, so both are measured against the
labels themselves, most of which are right.
"""

from typing import NamedTuple

import numpy as np

from nodule_data.evaluation.arrays import Boxes
from nodule_data.evaluation.causes import NEAR_IOU
from nodule_data.evaluation.overlap import one_to_one, overlapping, shared_area

KINDS = {"missing": "Missing", "spurious": "Spurious", "badly_placed": "Badly placed", "wrong_class": "Wrong class"}

PRIOR = 0.03  # the share of labels expected to be wrong in each way
_SAME_OBJECT = 0.5  # IoU
_MIN_FIT = 30  # boxes of a class, for a fit of its own


class Doubts(NamedTuple):
    """A row for each label and for each prediction without one. Rows that do not exist are -1."""

    kind: np.ndarray  # a position in `KINDS`
    suspicion: np.ndarray
    label: np.ndarray
    guess: np.ndarray


def _highest(count: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.zeros(count)
    np.maximum.at(result, rows, values)
    return result


def _objects(predicted: Boxes) -> np.ndarray:
    """The predictions that no stronger one, of any class, repeats."""
    pairs = overlapping(predicted, predicted, _SAME_OBJECT)
    return np.setdiff1d(np.arange(len(predicted)), pairs.second[pairs.first < pairs.second])


def _labelled_rate(score: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """How often a prediction with each score has a label: a smooth curve that only rises."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(score)
    fit = isotonic_regression(labelled[order].astype(float))
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(score[order], starts) / fit.weights
    # One imagined box in each block, labelled as often as its score says, keeps small sets sensible.
    rates = np.maximum.accumulate((fit.x[starts] * fit.weights + centres) / (fit.weights + 1))
    return np.interp(score, np.append(0, centres), np.append(0, rates))


def _misfit(iou: np.ndarray, label: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """The chance that a label which overlaps its object by `iou` is badly placed, given what is usual in its class."""
    gap = np.log(1.02 - iou)
    deviation = np.zeros(len(iou))
    for own in (label == value for value in np.unique(label)):
        usual = gap[own & sure] if (own & sure).sum() >= _MIN_FIT else gap[sure]
        low, middle = np.quantile(usual, [0.16, 0.5]) if len(usual) >= _MIN_FIT else np.log([0.15, 0.22])
        deviation[own] = (gap[own] - middle) / max(middle - low, 0.15)
    return 1 / (1 + np.exp(-3 * (deviation - 2)))


def _rarity(support: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Near 1 where few labels of the class have so little support. Where many do, the model is at fault."""
    share = np.zeros(len(support))
    for own in (label == value for value in np.unique(label)):
        share[own] = np.searchsorted(np.sort(support[own]), support[own], "right") / own.sum()
    return 1 / (1 + (share / (2 * PRIOR)) ** 2)


def weigh_labels(truth: Boxes, predicted: Boxes) -> Doubts:
    """`predicted` must be ranked."""
    every = overlapping(predicted, truth)
    objects = _objects(predicted)
    is_object = np.isin(np.arange(len(predicted)), objects)
    score = predicted.score

    pairs = every.where(is_object[every.first] & (every.iou >= NEAR_IOU) & ~truth.crowd[every.second])
    guess, label, iou = one_to_one(pairs, pairs.iou * np.sqrt(score[pairs.first]))
    labelled = np.isin(np.arange(len(predicted)), guess)

    rate = np.zeros(len(predicted))
    if len(objects):
        rate[objects] = _labelled_rate(score[objects], labelled[objects])
    strongest = objects[np.argsort(-score[objects])[: max(len(guess) // 3, _MIN_FIT)]]
    complete = min(max(rate[strongest].mean(), 0.5), 1 - PRIOR) if len(objects) else 1.0
    real = (rate / complete).clip(0, 1)
    rate = real * complete
    missing = real * (1 - complete) / (1 - rate)
    inside = shared_area(predicted, truth, every) / predicted.area[every.first]
    missing *= 1 - _highest(len(predicted), every.first, inside).clip(0, 1) ** 2

    seen = _highest(len(truth), label, real[guess])
    support = _highest(len(truth), label, score[guess] * iou)
    doubts = np.zeros((len(KINDS), len(truth)))
    doubts[1] = (1 - seen) * _rarity(support, truth.label)
    doubts[2, label] = real[guess] * _misfit(iou, predicted.label[guess], real[guess] > 0.5)
    alike = every.where((predicted.label[every.first] == truth.label[every.second]) & (every.iou >= 0.3))
    own = _highest(len(truth), alike.second, score[alike.first])[label]
    differs = predicted.label[guess] != truth.label[label]
    doubts[3, label] = (
        differs * real[guess] * (1 - own / np.maximum(score[guess], 1e-9)).clip(0) * (iou / 0.5).clip(0, 1)
    )

    partner = np.full(len(truth), -1)
    partner[label] = guess
    kind = 1 + doubts[1:].argmax(0)
    rows, lone = np.flatnonzero(~truth.crowd), np.flatnonzero(is_object & ~labelled)
    return Doubts(
        np.append(kind[rows], np.zeros(len(lone), int)),
        np.append(doubts.max(0)[rows], missing[lone] * (0.99 + 0.01 * score[lone])),
        np.append(rows, np.full(len(lone), -1)),
        np.append(np.where(kind == 1, -1, partner)[rows], lone),
    )
