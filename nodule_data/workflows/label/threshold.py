"""The score from which a box is suggested: the one that would have cost the fewest edits on the last images.

A model is tried on each finished image before it learns from it. So every image counts, and not only a val of a few.
"""

from collections.abc import Sequence

import numpy as np

from nodule_data.annotation.suggestions import Suggestion
from nodule_data.dataset.model import Box
from nodule_data.workflows.label.effort import count_edits

THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8)
_USUAL = 0.4
_DOUBT = 20  # edits that a threshold must have saved for each unit of distance from the usual one
_KEPT = 0.5  # of the earlier models' edits, since scores change as a model learns

Costs = tuple[float, ...]  # edits at each of `THRESHOLDS`
UNTRIED: Costs = (0.0,) * len(THRESHOLDS)


def with_trial(costs: Costs, images: Sequence[tuple[Sequence[Suggestion], Sequence[Box]]]) -> Costs:
    """For each image: what a model suggests down to the lowest threshold, and the labels, which it has not learned."""

    def edits(threshold: float) -> int:
        return sum(count_edits([s.box for s in found if s.weight >= threshold], labels) for found, labels in images)

    return tuple(_KEPT * cost + edits(threshold) for cost, threshold in zip(costs, THRESHOLDS, strict=True))


def cheapest(costs: Costs) -> float:
    return THRESHOLDS[int(np.argmin(costs + _DOUBT * abs(np.array(THRESHOLDS) - _USUAL)))]
