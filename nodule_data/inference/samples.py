"""Predictions for a dataset's images."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.dataset.model import Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.card import ModelCard
from nodule_data.inference.detector import SCORING_CONF, Detector, Prepared, prepare
from nodule_data.system.ahead import ahead
from nodule_data.system.progress import track

if TYPE_CHECKING:
    import pandas as pd


def prepare_sample(card: ModelCard, sample: Sample) -> Prepared:
    size = sample.width, sample.height
    return prepare(card, load_image(sample, card.intensity, max(card.scaled_size(*size))), size)


def predict_samples(detector: Detector, samples: Sequence[Sample], conf: float | None = SCORING_CONF) -> "pd.DataFrame":
    """The predictions frame for `samples`. With `conf=None`, the model's own thresholds apply."""
    found = detector.detect_all(ahead(partial(prepare_sample, detector.card), samples), conf)
    names = [sample.name for sample in samples]
    return predictions_frame(names, detector.card.classes, track(found, "Predicting", len(samples)))
