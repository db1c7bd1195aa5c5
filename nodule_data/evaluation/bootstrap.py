"""Intervals from resampling images.

Scoring each resample afresh, as hotcoco's `compare` does, takes half a minute on 2,000 images. Here a resample is a
row of weights, so that all of them together are a few matrix products.
"""

from collections.abc import Sequence

import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.evaluation.matching import Matching

RESAMPLES = 1000
LEVEL = 0.95
Interval = tuple[float, float]

_MAX_UNITS = 400  # more images are drawn in random bundles, which leaves the variance as it is
_STEPS = 50  # of recall, along one precision-recall curve


class Resamples:
    """The same draws for the same images, so that two models' figures are paired. Row 0 is the data as it is."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        rng = np.random.default_rng(0)
        # Flips and tiles of one photograph are not independent, so they are drawn together.
        originals: dict[tuple[str, str], int] = {}
        original = [originals.setdefault(s.origin.photograph, len(originals)) for s in samples]
        self.units = min(len(originals), _MAX_UNITS)
        self.unit = (rng.permutation(len(originals)) % self.units)[original]
        draws = rng.integers(self.units, size=(RESAMPLES, self.units)) + np.arange(RESAMPLES)[:, None] * self.units
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        self._exact_weights = np.vstack([np.ones(self.units), counts])
        self._weights = self._exact_weights.astype(np.float32)

    def total(self, per_image: np.ndarray) -> np.ndarray:
        return self._exact_weights @ np.bincount(self.unit, per_image, self.units)

    def ratio(self, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.total(above) / self.total(below)

    def ap(self, matching: Matching) -> np.ndarray:
        """AP by IoU, class and resample; NaN where no truth was drawn. It is coarse: use it as spread, by `centred`."""
        truth = matching.truth
        result = np.full((len(matching.sweep), matching.classes, len(self._weights)), np.nan)
        for label in np.flatnonzero(matching.truths):
            rows = matching.class_rows[label]
            unit = self.unit[matching.predicted.image[rows]]
            truths = self.total(np.bincount(truth.image[(truth.label == label) & ~truth.crowd], None, len(self.unit)))
            for level, taken in enumerate(matching.sweep):
                area = self._area(unit, *matching.judge(taken[rows]))
                np.divide(area, truths, out=result[level, label], where=truths > 0)
        return result

    def _area(self, unit: np.ndarray, right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
        """Right boxes, each weighted by the best precision at or after it."""
        hits = np.flatnonzero(right)
        if not len(hits):
            return np.zeros(len(self._weights))
        steps = min(len(hits), _STEPS)
        ends = hits[(np.arange(1, steps + 1) * len(hits)) // steps - 1] + 1
        cell = np.repeat(np.arange(steps) * self.units, np.diff(ends, prepend=0)) + unit[: ends[-1]]
        found, shown = (
            np.bincount(cell, mask[: ends[-1]], steps * self.units).reshape(steps, -1).cumsum(0).astype(np.float32)
            @ self._weights.T
            for mask in (right, right | wrong)
        )
        precision = found / np.maximum(shown, 1)
        for step in range(steps - 2, -1, -1):
            np.maximum(precision[step], precision[step + 1], out=precision[step])
        return (np.diff(found, axis=0, prepend=np.float32(0)) * precision).sum(0)


def class_mean(ap: np.ndarray) -> np.ndarray:
    """The mean over the classes (first axis) that each resample has."""
    with np.errstate(invalid="ignore"):
        return np.nansum(ap, 0) / (~np.isnan(ap)).sum(0)


def centred(draws: np.ndarray, exact: float | None) -> np.ndarray:
    return (draws - draws[0] + (np.nan if exact is None else exact)).clip(0, 1)


def interval(draws: np.ndarray) -> Interval | None:
    known = np.sort(draws[1:][np.isfinite(draws[1:])])
    if not len(known):
        return None
    tail = round((1 - LEVEL) / 2 * (len(known) - 1))
    return float(known[tail]), float(known[-1 - tail])
