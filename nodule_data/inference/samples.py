"""Predictions for a dataset's images."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.dataset.model import Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.candidates import SCORING_CONF
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Prepared, prepare
from nodule_data.inference.predictor import Prediction, Predictor
from nodule_data.system.ahead import ahead
from nodule_data.system.progress import track

if TYPE_CHECKING:
    import pandas as pd


def prepare_sample(card: ModelCard, sample: Sample) -> Prepared:
    size = sample.width, sample.height
    return prepare(card, load_image(sample, card.intensity, max(card.scaled_size(*size))), size)


def sample_predictions(
    predictor: Predictor, samples: Sequence[Sample], conf: float | None = None
) -> Iterator[Prediction]:
    return predictor.predict_all(ahead(partial(prepare_sample, predictor.card), samples), conf=conf)


def predict_samples(
    predictor: Predictor, samples: Sequence[Sample], conf: float | None = SCORING_CONF
) -> "pd.DataFrame":
    """The predictions frame for `samples`. With `conf=None`, the model's own thresholds apply."""
    found = (prediction.instances for prediction in sample_predictions(predictor, samples, conf))
    names = [sample.name for sample in samples]
    return predictions_frame(names, predictor.card.classes, track(found, "Predicting", len(samples)))
