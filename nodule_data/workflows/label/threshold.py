"""The score from which a box is suggested: the one that would have cost the fewest edits on the last images.

A model is tried on each finished image before it learns from it. So every image counts, and not only a val of a few.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from nodule_data.annotation.suggestions import Suggestion
from nodule_data.dataset.model import Sample
from nodule_data.workflows.label.effort import count_edits

THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8)
_USUAL = 0.4
_DOUBT = 20  # edits that a threshold must have saved for each unit of distance from the usual one
_KEPT = 0.5  # of the earlier models' edits, since scores change as a model learns

Costs = tuple[float, ...]  # edits at each of `THRESHOLDS`
UNTRIED: Costs = (0.0,) * len(THRESHOLDS)


def with_trial(costs: Costs, finished: Sequence[Sample], suggestions: Mapping[str, Sequence[Suggestion]]) -> Costs:
    """`suggestions` are by name, down to the lowest threshold, from a model that has not learned these labels."""

    def edits(sample: Sample, threshold: float) -> int:
        shown = [one.box for one in suggestions.get(sample.name, ()) if one.weight >= threshold]
        return count_edits(shown, sample.boxes)

    pairs = zip(costs, THRESHOLDS, strict=True)
    return tuple(_KEPT * cost + sum(edits(sample, threshold) for sample in finished) for cost, threshold in pairs)


def cheapest(costs: Costs) -> float:
    return THRESHOLDS[int(np.argmin(costs + _DOUBT * abs(np.array(THRESHOLDS) - _USUAL)))]
