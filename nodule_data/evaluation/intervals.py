"""How sure a figure is.

Resampling gives a figure's variance, but that is 0 when a few images happen to agree. So each interval also allows for
how few photographs and defects there are. `benchmarks/verdicts.py` measures how often the intervals hold.
"""

from dataclasses import dataclass
from functools import cached_property
from math import expm1, isnan, sqrt
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

RISK = 0.05  # that an interval misses the true figure
MIN_PHOTOGRAPHS = 5  # fewer say nothing about how much photographs differ
_MIN_FOR_MEAN = 10  # a count has no upper limit, and a few plates can all miss its large errors
_UNSEEN = 3  # the "rule of three": this many events may be expected, and still none be seen


@dataclass(frozen=True)
class Figure:
    """A mean over plates, such as the count error."""

    draws: np.ndarray  # as measured (NaN if it is not), then on each resample
    photographs: int  # that bear on it. Related images count as one
    units: float  # as many photographs of equal weight would say as much (Kish's effective size)
    event: float  # how far one more error would move it

    @property
    def value(self) -> float | None:
        return None if isnan(self.draws[0]) else float(self.draws[0])

    @property
    def step(self) -> float:
        """How far one independent event would move it. Errors may come several at a time."""
        return self.event

    def interval(self) -> Interval | None:
        if self.value is None or self.photographs < _MIN_FOR_MEAN:
            return None
        reach = _reach(_variance(self.draws, self.units), self.step, self.units, RISK / 2)
        reach += _student(RISK / 2, self.units) ** 2 * self.step / 2  # for skew, as in Poisson's score interval
        return self.value - reach, self.value + reach


class Size(Figure):
    """A mean that cannot be negative."""

    def interval(self) -> Interval | None:
        interval = super().interval()
        return interval and (max(interval[0], 0.0), interval[1])


class Share(Figure):
    """A figure from 0 to 1, such as recall or AP."""

    @cached_property
    def _trials(self) -> float:
        """How many independent trials would give this variance (Korn and Graubard, 1998).

        That is at most the number of defects. Where the data shows no spread, it is the number of photographs.
        """
        spread = self.draws[0] * (1 - self.draws[0])
        if spread < 1e-9 or self.photographs < MIN_PHOTOGRAPHS:
            return self.units
        caution = (_normal(RISK / 2) / _student(RISK / 2, self.units)) ** 2
        trials = caution * spread / max(_variance(self.draws, self.units), 1e-18)
        return float(min(max(trials, self.units), 1 / self.event))

    @property
    def step(self) -> float:
        return 1 / self._trials

    def interval(self) -> Interval | None:
        """Wilson's interval, with the continuity correction."""
        if self.value is None or self.photographs < 2:
            return None
        trials, z = self._trials, _normal(RISK / 2)

        def lower(share: float) -> float:
            share = max(share - 0.5 / trials, 0.0)
            reach = z * sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
            return (share + z * z / (2 * trials) - reach) / (1 + z * z / trials) if share else 0.0

        return lower(self.value), 1 - lower(1 - self.value)


def difference(before: Figure, after: Figure, tail: float = RISK / 2, more_variance: float = 0.0) -> Interval | None:
    """The interval of `after` less `before`, on the same resamples. Each end is wrong with a chance of `tail`."""
    if before.value is None or after.value is None or min(before.photographs, after.photographs) < MIN_PHOTOGRAPHS:
        return None
    units, change = min(before.units, after.units), after.value - before.value
    variance = _variance(after.draws - before.draws, units) + more_variance
    reach = _reach(variance, max(before.step, after.step), units, tail)
    limit = 1.0 if isinstance(before, Share) else np.inf
    return max(change - reach, -limit), min(change + reach, limit)


def _reach(variance: float, step: float, units: float, tail: float) -> float:
    return _student(tail, units) * sqrt(variance + _UNSEEN * step**2)


def _variance(draws: np.ndarray, units: float) -> float:
    return float(np.nanvar(draws[1:])) * units / max(units - 1, 1)


def _normal(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


def _student(tail: float, units: float) -> float:
    """Student's t by Wallace's approximation, which needs 3 degrees of freedom. SciPy is too slow to import here."""
    freedom = max(units - 1, 3)
    return sqrt(freedom * expm1(_normal(tail) ** 2 * (freedom - 1.5) / (freedom - 1) ** 2))
