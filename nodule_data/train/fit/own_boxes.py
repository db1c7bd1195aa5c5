"""Self-training: the averaged model's boxes on unlabelled images are learned beside the labels."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.dataset.model import Box, Sample
from nodule_data.inference.card import ModelCard
from nodule_data.inference.samples import sample_predictions
from nodule_data.train.network import Network
from nodule_data.train.torch_predictor import torch_predictor

STAGES = 4  # equal parts of a run. The first has only the labels, and each later one has new boxes
LABELLED_SHARE = 0.25  # of the windows, at least
_SURE, _DOUBTFUL = 0.4, 0.2  # scores. Between them a box is an ignored region


def with_own_boxes(network: Network, card: ModelCard, samples: Sequence[Sample]) -> list[Sample]:
    """Those on which the model is sure of something. On the others it may be blind."""
    guessed = []
    predictions = sample_predictions(torch_predictor(network, card), samples, _DOUBTFUL)
    for sample, prediction in zip(samples, predictions, strict=True):
        found = prediction.instances
        rows = zip(found.labels.tolist(), found.xyxy.tolist(), found.scores.tolist(), strict=True)
        boxes = tuple(Box(card.classes[label], tuple(xyxy), crowd=score < _SURE) for label, xyxy, score in rows)
        if not all(box.crowd for box in boxes):
            guessed.append(replace(sample, boxes=boxes))
    return guessed
