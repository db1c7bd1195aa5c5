"""Predictions averaged over an image and its three mirror images, which steadies both boxes and scores."""

import dataclasses

import numpy as np
import pandas as pd
from msgspec.structs import replace

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.converters.predictions.frame import from_frame, to_frame
from nodule_data.dataset.geometry import derive
from nodule_data.dataset.model import Dataset, Transform
from nodule_data.evaluation.overlap import one_to_one, overlapping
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


def average_views(views: list[Boxes]) -> Boxes:
    """The first view's boxes, each averaged with its twins. A view that lacks it lowers its score. Outlines stay."""
    first, *others = views
    total, corners = first.score.copy(), first.xyxy * first.score[:, None]
    for other in others:
        pairs = overlapping(first, other, _SAME_OBJECT)
        pairs = pairs.where(first.label[pairs.first] == other.label[pairs.second])
        rows, twins, _ = one_to_one(pairs, pairs.iou * first.score[pairs.first] * other.score[pairs.second])
        total[rows] += other.score[twins]
        corners[rows] += other.xyxy[twins] * other.score[twins, None]
    return dataclasses.replace(first, xyxy=corners / total[:, None], score=total / len(views))
