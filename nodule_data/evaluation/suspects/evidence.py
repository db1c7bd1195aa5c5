"""How each label and each prediction sits among the others, as columns of numbers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.causes import NEAR_IOU
from nodule_data.evaluation.overlap import one_to_one, overlapping, shared_area

_SAME_OBJECT = 0.5  # IoU
_PER_LABEL = 5  # predictions looked at; weaker ones say nothing
_ENOUGH = 8  # boxes on an image, for its own habits to show


class Evidence(NamedTuple):
    labels: pd.DataFrame
    guesses: pd.DataFrame
    partner: np.ndarray  # the prediction that each label seems to mean, or -1


def distinct_objects(predicted: Boxes, labels: int, images: int) -> Boxes:
    """The stronger of the ranked predictions, less those that repeat a stronger one of any class."""
    strong = predicted[np.sort(np.argsort(-predicted.score, kind="stable")[: _PER_LABEL * (labels + images)])]
    pairs = overlapping(strong, strong, _SAME_OBJECT)
    return strong[np.bincount(pairs.second[pairs.first < pairs.second], minlength=len(strong)) == 0]


def _highest(count: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.zeros(count)
    np.maximum.at(result, rows, values)
    return result


def _usual(values: np.ndarray, image: np.ndarray, images: int) -> np.ndarray:
    """Each image's median, drawn towards that of all images where it has few boxes."""
    overall = np.median(values) if len(values) else 0.0
    own = pd.Series(values).groupby(image).median().reindex(range(images), fill_value=overall).to_numpy()
    counts = np.bincount(image, minlength=images)
    return overall + (own - overall) * counts / (counts + _ENOUGH)


def gather(truth: Boxes, predicted: Boxes, images: int) -> Evidence:
    pairs, score = overlapping(predicted, truth), predicted.score
    near = pairs.where((pairs.iou >= NEAR_IOU) & ~truth.crowd[pairs.second])
    guess, label, iou = one_to_one(near, near.iou * np.sqrt(score[near.first]))
    image = truth.image[label]

    def spread(values: np.ndarray, rows: np.ndarray = label, count: int = len(truth)) -> np.ndarray:
        result = np.full(count, -1.0)
        result[rows] = values
        return result

    def support(mask: np.ndarray) -> np.ndarray:
        return _highest(len(truth), pairs.second[mask], (score[pairs.first] * pairs.iou)[mask])

    drawn, found = np.log(truth.wh.clip(0.5)), np.log(predicted.wh.clip(0.5))
    shift = truth.xyxy[label] - predicted.xyxy[guess]
    misfit = np.hstack([(shift[:, :2] + shift[:, 2:]) / 2 / np.exp(found[guess]), drawn[label] - found[guess]])
    # People draw tighter on some images than on others, and a model has its own habits.
    misfit -= np.column_stack([_usual(column, image, images)[image] for column in misfit.T])
    noise = np.median(np.abs(misfit), 0) + 0.005 if len(misfit) else 1.0
    usual_score, usual_size = _usual(score[guess], image, images) + 1e-6, _usual(drawn[label].mean(1), image, images)
    alike = predicted.label[pairs.first] == truth.label[pairs.second]
    own, other = support(alike), support(~alike)
    crowding = overlapping(truth, truth)
    crowding = crowding.where(crowding.first != crowding.second)
    labels = {
        "label": truth.label,
        "size": drawn.mean(1),
        "odd_size": drawn.mean(1) - usual_size[truth.image],
        "aspect": np.abs(drawn[:, 0] - drawn[:, 1]),
        "crowding": _highest(len(truth), crowding.first, crowding.iou),
        "own_support": own,
        "other_support": other,
        "own_share": own / (own + other + 1e-3),
        "close_support": support(pairs.iou > 0.6),
        "score": spread(score[guess]),
        "relative_score": spread(score[guess] / usual_score[image]),
        "iou": spread(iou),
        "off_centre": spread(np.hypot(misfit[:, 0], misfit[:, 1])),
        "growth": spread(misfit[:, 2] + misfit[:, 3]),
        "stretch": spread(np.abs(misfit[:, 2] - misfit[:, 3])),
        "misfit": spread(np.linalg.norm(misfit / noise, axis=1)),
        "found_label": spread(predicted.label[guess]),
        "found_odd_size": spread(found[guess].mean(1) - usual_size[image]),
        "found_aspect": spread(np.abs(found[guess, 0] - found[guess, 1])),
    }
    inside = shared_area(predicted, truth, pairs) / predicted.area[pairs.first]
    guesses = {
        "label": predicted.label,
        "size": found.mean(1),
        "odd_size": found.mean(1) - usual_size[predicted.image],
        "aspect": np.abs(found[:, 0] - found[:, 1]),
        "score": score,
        "relative_score": score / usual_score[predicted.image],
        "taken": spread(iou, guess, len(predicted)),
        "iou": _highest(len(predicted), pairs.first, pairs.iou),
        "inside": _highest(len(predicted), pairs.first, inside),
        "covered": np.bincount(pairs.first, inside, len(predicted)),
        "in_crowd": _highest(len(predicted), pairs.first, inside * truth.crowd[pairs.second]),
    }
    return Evidence(pd.DataFrame(labels), pd.DataFrame(guesses), spread(guess).astype(int))
