"""Scoring a network on val during training, through the same path as `predict`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

from msgspec.structs import replace

from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.guesses import without_guesses
from nodule_data.evaluation.metrics import quick_ap
from nodule_data.inference.boxes import Detections
from nodule_data.inference.candidates import select
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Prepared
from nodule_data.inference.predictor import Prediction
from nodule_data.inference.samples import prepare_sample
from nodule_data.train.network import Network
from nodule_data.train.torch_predictor import torch_predictor

_CONF = 0.02  # weaker boxes move AP by little, and are most of the work
_MAX_IMAGES = 500  # of a larger val split, an even spread of this many
_NMS_IOUS, _VOTE_IOUS = (0.3, 0.4, 0.5, 0.6), (0.5, 0.75)
_LEAST_GAIN = 0.002  # a smaller one is noise, and the usual settings stay


def fitness(map50: float, map_: float) -> float:
    return (map50 + map_) / 2


def input_pixels(dataset: Dataset, card: ModelCard) -> int:
    return sum(w * h for w, h in (card.scaled_size(s.width, s.height) for s in dataset.samples))


class Validator:
    def __init__(self, val: Dataset, card: ModelCard, memory: int = 0) -> None:
        self.card = card
        samples = [without_guesses(sample) for sample in val.samples]
        self.dataset = replace(val, samples=tuple(samples[:: 1 + (len(samples) - 1) // _MAX_IMAGES]))
        self.pixels = input_pixels(self.dataset, card)
        self._keep = 3 * self.pixels <= memory
        self._kept: list[Prepared] = []

    def score(self, network: Network, lanes: int = 1) -> tuple[float, float]:
        """mAP@0.5 and mAP@0.5:0.95."""
        return self._ap(prediction.instances for prediction in self._predict(network, lanes))

    def tune(self, network: Network, has_time: Callable[[], bool] = lambda: True, lanes: int = 1) -> ModelCard:
        """The card with the NMS and voting thresholds that score best, of those that there was time to try."""
        seen = [prediction.candidates for prediction in self._predict(network, lanes)]

        def merit(card: ModelCard) -> float:
            return fitness(*self._ap(select(card, candidates, _CONF) for candidates in seen))

        best, bar = self.card, merit(self.card) + _LEAST_GAIN
        for vote, iou in product(_VOTE_IOUS, _NMS_IOUS):
            card = replace(self.card, iou=iou, vote=vote)
            if card != self.card and has_time() and (value := merit(card)) > bar:
                best, bar = card, value
        return best

    def _predict(self, network: Network, lanes: int) -> Iterator[Prediction]:
        boxes_only = replace(self.card, outlines=False)  # weights and NMS settings are chosen by the boxes
        return torch_predictor(network, boxes_only, lanes=lanes).predict_all(self._images(), conf=_CONF)

    def _images(self) -> Iterator[Prepared]:
        for index, sample in enumerate(self.dataset.samples):
            image = self._kept[index] if index < len(self._kept) else prepare_sample(self.card, sample)
            if self._keep and index == len(self._kept):
                self._kept.append(image)
            yield image

    def _ap(self, detections: Iterable[Detections]) -> tuple[float, float]:
        names = [sample.name for sample in self.dataset.samples]
        scores = quick_ap(self.dataset, predictions_frame(names, self.card.classes, detections))
        return tuple(score if score > 0 else 0.0 for score in scores)  # type: ignore[return-value]  # NaN with no boxes
