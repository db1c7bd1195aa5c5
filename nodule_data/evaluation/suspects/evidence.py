"""How each label and each prediction sits among the others, as columns of numbers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.causes import NEAR_IOU
from nodule_data.evaluation.overlap import Pairs, one_to_one, overlapping, shared_area

_SAME_OBJECT = 0.5  # IoU
_PER_LABEL = 5  # predictions looked at; weaker ones say nothing
_ENOUGH = 8  # boxes on an image, for its own habits to show
_AT_BORDER = 0.02  # of the image's side

Columns = dict[str, np.ndarray]


class Seen(NamedTuple):
    """What the model saw."""

    boxes: Boxes  # ranked; several may show one object
    distinct: np.ndarray  # those that repeat no stronger one, of any class
    sides: np.ndarray  # each image's width and height

    @property
    def objects(self) -> Boxes:
        return self.boxes[self.distinct]


class Evidence(NamedTuple):
    labels: pd.DataFrame
    guesses: pd.DataFrame  # of `Seen.objects`
    partner: np.ndarray  # the object that each label seems to mean, or -1


def stronger_predictions(predicted: Boxes, labels: int, sides: np.ndarray) -> Seen:
    strong = predicted[np.sort(np.argsort(-predicted.score, kind="stable")[: _PER_LABEL * (labels + len(sides))])]
    pairs = overlapping(strong, strong, _SAME_OBJECT)
    return Seen(strong, np.bincount(pairs.second[pairs.first < pairs.second], minlength=len(strong)) == 0, sides)


def _highest(count: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.zeros(count)
    np.maximum.at(result, rows, values)
    return result


def _spread(count: int, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.full(count, -1.0)
    result[rows] = values
    return result


def _usual(values: np.ndarray, image: np.ndarray, images: int) -> np.ndarray:
    """Each image's median, drawn towards that of all images where it has few boxes."""
    overall = np.median(values) if len(values) else 0.0
    own = pd.Series(values).groupby(image).median().reindex(range(images), fill_value=overall).to_numpy()
    counts = np.bincount(image, minlength=images)
    return overall + (own - overall) * counts / (counts + _ENOUGH)


def _log_sides(boxes: Boxes) -> np.ndarray:
    return np.log(boxes.wh.clip(0.5))


def _at_border(boxes: Boxes, sides: np.ndarray) -> np.ndarray:
    """For each of the four edges."""
    return np.abs(boxes.xyxy / np.tile(sides[boxes.image], 2) - (0, 0, 1, 1)) < _AT_BORDER


def _looks(boxes: Boxes, usual_size: np.ndarray, sides: np.ndarray) -> Columns:
    """Each box by itself."""
    width, height = _log_sides(boxes).T
    return {
        "label": boxes.label,
        "size": (width + height) / 2,
        "odd_size": (width + height) / 2 - usual_size[boxes.image],
        "aspect": width - height,
        "at_border": _at_border(boxes, sides).sum(1),
    }


def _company(boxes: Boxes, truth: Boxes, objects: Boxes, images: int) -> Columns:
    """What else is labelled, and what is seen, on each box's image."""
    shape = images, 2 + max(truth.label.max(initial=0), objects.label.max())  # the last is for ignored regions
    labelled, seen = np.zeros(shape), np.zeros(shape)
    np.add.at(labelled, (truth.image, truth.label), 1)
    np.add.at(seen, (objects.image, objects.label), objects.score**2)
    own = boxes.image, boxes.label
    return {
        "labels_of_class": labelled[own],
        "other_labels": labelled.sum(1)[boxes.image] - labelled[own],
        "class_seen": seen[own] / (seen.sum(1)[boxes.image] + 1e-3),
        "seen_per_label": seen[own] / (labelled[own] + 0.5),
    }


def _support(truth: Boxes, predicted: Boxes, pairs: Pairs) -> Columns:
    """How strongly any predictions speak for each label."""
    score, alike = predicted.score[pairs.first], predicted.label[pairs.first] == truth.label[pairs.second]
    shared = shared_area(predicted, truth, pairs)

    def best(values: np.ndarray) -> np.ndarray:
        return _highest(len(truth), pairs.second, values)

    own, other = best(score * pairs.iou * alike), best(score * pairs.iou * ~alike)
    return {
        "own_support": own,
        "other_support": other,
        "own_share": own / (own + other + 1e-3),
        "close_support": best(score * pairs.iou**4),
        "best_iou": best(pairs.iou * alike),
        "on_defect": best(score * alike * shared / truth.area[pairs.second]),
        "holds_defect": best(score * alike * shared / predicted.area[pairs.first]),
        "mean_iou": np.bincount(pairs.second, score * pairs.iou**3, len(truth))
        / (np.bincount(pairs.second, score * pairs.iou**2, len(truth)) + 1e-9),
    }


def _crowding(truth: Boxes) -> Columns:
    pairs = overlapping(truth, truth)
    pairs = pairs.where(pairs.first != pairs.second)
    smaller = np.minimum(truth.area[pairs.first], truth.area[pairs.second])
    return {
        "crowding": _highest(len(truth), pairs.first, pairs.iou),
        "nested": _highest(len(truth), pairs.first, shared_area(truth, truth, pairs) / smaller),
    }


def _misfit(drawn: Boxes, found: Boxes, sides: np.ndarray) -> Columns:
    """How each label differs from its own prediction."""
    image, shift = drawn.image, (drawn.xyxy - found.xyxy) / np.tile(found.wh.clip(0.5), 2)
    # People draw tighter on some images than on others, and a model has its own habits.
    shift -= np.column_stack([_usual(edge, image, len(sides))[image] for edge in shift.T])
    moved, grown = (shift[:, :2] + shift[:, 2:]) / 2, np.log((1 + shift[:, 2:] - shift[:, :2]).clip(0.05))
    misfit = np.hstack([moved, grown])
    noise = np.median(np.abs(misfit), 0) + 0.005 if len(misfit) else 1.0
    rows, short = np.arange(len(found)), found.wh.argmin(1)
    edges = np.sort(np.abs(shift), 1)
    return {
        "off_centre": np.hypot(*moved.T),
        "off_across": np.abs(moved[rows, short]),
        "off_along": np.abs(moved[rows, 1 - short]),
        "grown_across": grown[rows, short],
        "grown_along": grown[rows, 1 - short],
        "stretch": np.abs(grown[:, 0] - grown[:, 1]),
        "misfit": np.linalg.norm(misfit / noise, axis=1),
        **{f"edge_{rank}": edges[:, rank] for rank in range(4)},
        "left_border": (np.abs(shift) * (_at_border(found, sides) != _at_border(drawn, sides))).max(1),
    }


def _cover(objects: Boxes, truth: Boxes, pairs: Pairs) -> Columns:
    """How labels cover each prediction."""
    shared, count = shared_area(objects, truth, pairs), len(objects)
    inside = shared / objects.area[pairs.first]
    return {
        "iou": _highest(count, pairs.first, pairs.iou),
        "inside": _highest(count, pairs.first, inside),
        "holds": _highest(count, pairs.first, shared / truth.area[pairs.second]),
        "covered": np.bincount(pairs.first, inside, count),
        "in_crowd": _highest(count, pairs.first, inside * truth.crowd[pairs.second]),
    }


def gather(truth: Boxes, seen: Seen) -> Evidence:
    objects, sides, images = seen.objects, seen.sides, len(seen.sides)
    all_pairs = overlapping(seen.boxes, truth)
    pairs = all_pairs._replace(first=seen.distinct.cumsum()[all_pairs.first] - 1).where(seen.distinct[all_pairs.first])
    near = pairs.where((pairs.iou >= NEAR_IOU) & ~truth.crowd[pairs.second])
    guess, label, iou = one_to_one(near, near.iou * np.sqrt(objects.score[near.first]))
    image = truth.image[label]
    relative_score = objects.score / (_usual(objects.score[guess], image, images) + 1e-6)[objects.image]
    usual_size = _usual(_log_sides(truth[label]).mean(1), image, images)
    found = {"score": objects.score, "relative_score": relative_score, **_looks(objects, usual_size, sides)}
    matched = {
        "iou": iou,
        **_misfit(truth[label], objects[guess], sides),
        **{f"found_{name}": column[guess] for name, column in found.items()},
    }
    labels = {
        **_looks(truth, usual_size, sides),
        **_company(truth, truth, objects, images),
        **_support(truth, seen.boxes, all_pairs),
        **_crowding(truth),
        **{name: _spread(len(truth), label, column) for name, column in matched.items()},
    }
    guesses = {
        **found,
        **_company(objects, truth, objects, images),
        **_cover(objects, truth, pairs),
        "taken": _spread(len(objects), guess, iou),
        "share_of_best": objects.score / _highest(images, objects.image, objects.score)[objects.image],
    }
    return Evidence(pd.DataFrame(labels), pd.DataFrame(guesses), _spread(len(truth), label, guess).astype(int))
