"""Predictions averaged over an image and its three mirror images, which steadies both boxes and scores."""

import dataclasses

import numpy as np
import pandas as pd
from msgspec.structs import replace

from nodule_data.converters.predictions.arrays import Boxes, join
from nodule_data.converters.predictions.frame import from_frame, to_frame
from nodule_data.dataset.geometry import derive
from nodule_data.dataset.model import Dataset, Transform
from nodule_data.evaluation.overlap import best_of, overlapping
from nodule_data.inference.samples import predict_samples
from nodule_data.runs.run import Run
from nodule_data.workflows.models import open_model

_FLIPS = ((False, False), (True, False), (False, True), (True, True))
_SAME_OBJECT = 0.5  # IoU


def predict_mirrored(run: Run, dataset: Dataset, conf: float) -> pd.DataFrame:
    """A model that did not train on flips sees each image only as it is."""
    predictor, views = open_model(run), []
    sides = np.array([(sample.width, sample.height) * 2 for sample in dataset.samples])
    for flips in _FLIPS if run.record.recipe.flips else _FLIPS[:1]:
        copies = tuple(derive(s, Transform(0, 0, s.width, s.height, *flips), "", ()) for s in dataset.samples)
        boxes, classes = from_frame(predict_samples(predictor, copies, conf), replace(dataset, samples=copies))
        xyxy = np.where(flips * 2, sides[boxes.image] - boxes.xyxy[:, [2, 3, 0, 1]], boxes.xyxy)
        views.append(dataclasses.replace(boxes, xyxy=xyxy, segmentation=None if any(flips) else boxes.segmentation))
    return to_frame(average_views(views), [sample.name for sample in dataset.samples], classes)


def _objects(boxes: Boxes) -> np.ndarray:
    """For each of the ranked boxes, the strongest one that shows the same object."""
    pairs = overlapping(boxes, boxes, _SAME_OBJECT)
    pairs = pairs.where((pairs.first < pairs.second) & (boxes.label[pairs.first] == boxes.label[pairs.second]))
    leader = list(range(len(boxes)))
    for stronger, weaker in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True):
        if leader[stronger] == stronger and leader[weaker] == weaker:
            leader[weaker] = stronger
    return np.array(leader, int)


def average_views(views: list[Boxes]) -> Boxes:
    """One box for each object that any view has. A view that lacks it lowers its score. Outlines are the first's."""
    boxes, view = join(views), np.repeat(np.arange(len(views)), list(map(len, views)))
    order = np.lexsort((-boxes.score, boxes.image))
    boxes, view = boxes[order], view[order]
    leaders, number = np.unique(_objects(boxes), return_inverse=True)
    scores, weights = np.zeros((len(leaders), len(views))), boxes.score**2
    np.maximum.at(scores, (number, view), boxes.score)
    corners = np.column_stack([np.bincount(number, weights * edge) for edge in boxes.xyxy.T])
    firsts = boxes[best_of(number, -view)]
    return dataclasses.replace(firsts, xyxy=corners / np.bincount(number, weights)[:, None], score=scores.mean(1))
