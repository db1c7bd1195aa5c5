"""What a run suggests for photographs, as far as a few seconds of work reach."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nodule_data.annotation.suggestions import Proposals, from_predictions
from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.dataset.model import Box, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.boxes import Detections
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.progress import track
from nodule_data.workflows.label.views import View, detect_in_views
from nodule_data.workflows.models import open_model

_PIXELS = 80e6  # of the network's input: about six seconds on one core


class Prelabels(NamedTuple):
    readable: list[Sample]
    unreadable: list[Sample]
    proposals: Proposals

    def boxes(self) -> dict[str, list[Box]]:
        """By name, for each readable photograph."""
        return {s.name: [one.box for one in self.proposals.suggestions.get(s.name, ())] for s in self.readable}


def prelabel(run: Run, samples: Sequence[Sample], views: Sequence[View], threshold: float, least: int) -> Prelabels:
    """For the first `least` of `samples` that can be decoded, and for more while that is quick."""
    predictor = open_model(run)
    if not run.record.recipe.flips:
        views = list(dict.fromkeys(View(view.zoom) for view in views))
    card, work = predictor.card, 0
    readable, unreadable = [], []
    found: list[Detections] = []
    for sample in track(samples, "Pre-labelling", len(samples)):
        size = sample.width, sample.height
        inputs = [view.card(card).scaled_size(*size) for view in views]
        work += sum(map(math.prod, inputs))
        if len(found) >= least and work > _PIXELS:
            break
        try:
            pixels = load_image(sample, card.intensity, max(map(max, inputs)))
        except NoduleError:
            unreadable.append(sample)
        else:
            readable.append(sample)
            found.append(detect_in_views(predictor, pixels, size, views))
    predictions = predictions_frame([sample.name for sample in readable], card.classes, found)
    return Prelabels(readable, unreadable, from_predictions(predictions, dict.fromkeys(card.classes, threshold)))
