"""Each figure on many resamples of the images.

Scoring each resample afresh, as hotcoco's `compare` does, takes half a minute on 2,000 images. Here a resample is a
row of weights, so that all of them together are a few matrix products.
"""

from collections.abc import Sequence

import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.evaluation.intervals import Figure, Share, Size
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.metrics import CocoFigures

RESAMPLES = 1000

_MAX_UNITS = 400  # more images are drawn in random bundles, which leaves the variance as it is
_LEVELS = 201  # at which a median is resampled
_STEPS = 50  # of recall, along one precision-recall curve


def photographs(samples: Sequence[Sample]) -> np.ndarray:
    """A number for each image. Flips, tiles and what `split` keeps together are not independent, and share one."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(s.group or s.origin.photograph, len(numbers)) for s in samples])


class Resamples:
    """The same draws for the same images, so that two models' figures are paired. Row 0 is the data as it is."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        rng = np.random.default_rng(0)
        self._photograph = photographs(samples)
        count = int(self._photograph.max()) + 1
        self.units = min(count, _MAX_UNITS)
        self.unit = (rng.permutation(count) % self.units)[self._photograph]
        draws = rng.integers(self.units, size=(RESAMPLES, self.units)) + np.arange(RESAMPLES)[:, None] * self.units
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        self._exact_weights = np.vstack([np.ones(self.units), counts])
        self._weights = self._exact_weights.astype(np.float32)

    def total(self, per_image: np.ndarray) -> np.ndarray:
        return self._exact_weights @ np.bincount(self.unit, per_image, self.units)

    def _ratio(self, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.total(above) / self.total(below)

    def _support(self, per_image: np.ndarray) -> tuple[int, float]:
        """A `Figure`'s `photographs` and `units`, from each image's weight in it."""
        weights = np.bincount(self._photograph, per_image)
        return int(np.count_nonzero(weights)), float(weights.sum() ** 2 / (weights @ weights or 1))

    def share(self, above: np.ndarray, below: np.ndarray) -> Share:
        return Share(self._ratio(above, below), *self._support(below), 1 / max(float(below.sum()), 1))

    def mean(self, values: np.ndarray, counted: np.ndarray, least: float, signed: bool) -> Figure:
        """The mean of `values` over the images `counted`. One unseen error may change a value by `least`."""
        usual = np.median(values[counted]) if counted.any() else 0
        sums = np.abs(np.bincount(self._photograph, values - counted * usual))
        typical = float(sums @ sums / (sums.sum() or 1))  # large jumps weigh most, as they do in the mean
        event = max(typical, least) / max(float(counted.sum()), 1)
        return (Figure if signed else Size)(self._ratio(values, counted), *self._support(counted), event)

    def median(self, values: np.ndarray, image: np.ndarray) -> Size:
        """The median of `values`, which are not negative. `image` tells which image each belongs to."""
        support = self._support(np.bincount(image, minlength=len(self.unit)))
        if not len(values):
            return Size(np.full(len(self._weights), np.nan), *support, 1.0)
        levels = np.quantile(values, np.linspace(0, 1, _LEVELS))
        cell = np.searchsorted(levels, values).clip(max=_LEVELS - 1) * self.units + self.unit[image]
        below = np.bincount(cell, minlength=_LEVELS * self.units).reshape(_LEVELS, -1).cumsum(0) @ self._weights.T
        draws = np.where(below[-1] > 0, levels[(below >= below[-1] / 2).argmax(0)], np.nan)
        return Size(draws - draws[0] + np.median(values), *support, float(values.mean()) / len(values))

    def average_precisions(self, matching: Matching, coco: CocoFigures, classes: Sequence[str]) -> dict[str, Share]:
        """`map50`, `map`, and each class's AP@0.5 under `ap50:CLASS`."""
        ap, real = self._ap(matching), matching.truth[~matching.truth.crowd]
        figures = {}
        for label, name in enumerate(classes):
            truths = np.bincount(real.image[real.label == label], minlength=len(self.unit))
            draws = _centred(ap[0, label], coco.ap50(label))
            figures[f"ap50:{name}"] = Share(draws, *self._support(truths), 1 / max(float(truths.sum()), 1))
        # Classes weigh alike in a mean over them, so a rare class counts for as much as a common one.
        weights = np.bincount(real.image, 1 / matching.truths[real.label], len(self.unit))
        counts = matching.truths[matching.truths > 0]
        support = (*self._support(weights), float((1 / counts).sum() / max(len(counts), 1) ** 2))
        return {
            "map50": Share(_centred(_class_mean(ap[0]), coco.ap50()), *support),
            "map": Share(_centred(_class_mean(ap.mean(0)), coco.ap()), *support),
            **figures,
        }

    def _ap(self, matching: Matching) -> np.ndarray:
        """AP by IoU, class and resample; NaN where no truth was drawn. It is coarse, and gives only the spread."""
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


def _class_mean(ap: np.ndarray) -> np.ndarray:
    """The mean over the classes (first axis) that each resample has."""
    with np.errstate(invalid="ignore"):
        return np.nansum(ap, 0) / (~np.isnan(ap)).sum(0)


def _centred(draws: np.ndarray, exact: float | None) -> np.ndarray:
    return (draws - draws[0] + (np.nan if exact is None else exact)).clip(0, 1)
