"""The operating point: a score threshold for each class. Reports, the App, runs and exports all choose it here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nodule_data.converters.predictions.names import listed
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.titles import split_title
from nodule_data.system.findings import NoduleError

FALLBACK_CONF = 0.25
MIN_TRUTHS = 10  # a threshold fitted to fewer defects is mostly chance
F1_SLACK = 0.01  # what F1 may give up for a truer count
_MIN_TRUTHS_TO_BALANCE = 100
_BEYOND_CHANCE = 2  # standard deviations between misses and false alarms. A smaller gap is not worth evening out
_LOWEST = 0.001  # stored predictions end here, so a lower threshold would count boxes that were never scored


@dataclass(frozen=True)
class OperatingPoint:
    thresholds: dict[str, float]
    rule: str  # "f1", "recall", "given", or "default" when there was nothing to choose by
    chosen_on: str | None = None
    recall: float | None = None
    unreached: tuple[str, ...] = ()  # classes that cannot reach `recall` at any threshold
    notes: tuple[str, ...] = ()
    source: Matching | None = field(default=None, repr=False, compare=False)  # what the thresholds were chosen from


def given_point(conf: float | Mapping[str, float], classes: Sequence[str]) -> OperatingPoint:
    values = conf if isinstance(conf, Mapping) else dict.fromkeys(classes, conf)
    if missing := [label for label in classes if label not in values]:
        raise NoduleError(f"conf has no threshold for {listed(missing)}. Give one for each class, or one number.")
    if not all(0 <= value <= 1 for value in values.values()):
        raise NoduleError(f"--conf {conf}: a threshold lies between 0 and 1.")
    return OperatingPoint({label: float(values[label]) for label in classes}, "given")


def _choose(matching: Matching, rows: np.ndarray, truths: int, recall: float | None) -> tuple[float | None, float]:
    """The best threshold for `rows`, which are in order of score, and the highest recall that they allow."""
    right, wrong = (np.cumsum(mask) for mask in matching.judge(matching.taken[rows]))
    if not len(rows) or not right[-1]:
        return None, 0.0
    scores = matching.predicted.score[rows]
    following = np.append(scores[1:], -1.0)
    cuts = np.flatnonzero(scores > following)  # equal scores cannot be parted
    counted = right[cuts] + wrong[cuts]
    f1 = 2 * right[cuts] / (counted + truths)
    best = np.argmax(f1)
    false_alarms, misses = wrong[cuts[best]], truths - right[cuts[best]]
    lopsided = abs(false_alarms - misses) > _BEYOND_CHANCE * (false_alarms + misses) ** 0.5
    if recall is not None:
        cut = cuts[np.argmax(right[cuts] >= min(recall * truths - 1e-9, right[-1]))]
    elif truths < _MIN_TRUTHS_TO_BALANCE or not lopsided:
        cut = cuts[best]
    else:
        # The very best F1 often misses more than it invents, so every plate's count would come out low.
        cut = cuts[np.argmin(np.where(f1 >= f1.max() - F1_SLACK, np.abs(counted - truths), np.inf))]
    # Halfway to the next score leaves a margin on both sides for new images.
    halfway = (scores[cut] + max(following[cut], 0)) / 2
    return float(max(halfway, min(_LOWEST, scores[cut]))), float(right[-1] / truths)


def choose_point(
    matching: Matching, classes: Sequence[str], split: str, recall: float | None, times: np.ndarray | None = None
) -> OperatingPoint:
    """For each class, the threshold with the truest count near the best F1, or the highest that reaches `recall`.

    `times` says how often each image counts.
    """
    ranked, defects = [matching.by_score, *matching.class_rows], matching.truths
    if times is not None:
        truth = matching.truth[~matching.truth.crowd]
        ranked = [np.repeat(rows, times[matching.predicted.image[rows]]) for rows in ranked]
        defects = np.bincount(truth.label, times[truth.image], len(classes))
    pooled, _ = _choose(matching, ranked[0], defects.sum(), recall)
    where = split_title(split)
    thresholds, unreached, rare, notes = {}, [], [], []
    for label, rows, truths in zip(classes, ranked[1:], defects, strict=True):
        own, reach = _choose(matching, rows, truths, recall)
        if recall is not None and truths and reach < recall - 1e-9:
            unreached.append(label)
            notes.append(f"Recall {recall:g} cannot be reached for {label}: at most {reach:.3f} on {where}.")
        if own is not None and truths >= MIN_TRUTHS:
            thresholds[label] = own
        elif pooled is not None:
            thresholds[label] = pooled if recall is None or own is None else min(own, pooled)
            rare.append(label)
    if pooled is None:
        notes.append(f"No prediction on {where} is right, so the threshold is the default, {FALLBACK_CONF}.")
        defaults = dict.fromkeys(classes, FALLBACK_CONF)
        return OperatingPoint(defaults, "default", None, recall, tuple(unreached), tuple(notes))
    if rare and len(classes) > 1:
        notes.append(f"Too few defects found on {where} for a threshold of their own: {listed(rare)}.")
    return OperatingPoint(
        thresholds, "f1" if recall is None else "recall", split, recall, tuple(unreached), tuple(notes), matching
    )


def other_thresholds(point: OperatingPoint, count: int) -> Iterator[dict[str, float]]:
    """What the same rule gives on resamples of the images that `point` was chosen on. Nothing if it was not chosen."""
    if not (matching := point.source):
        return
    rng, images = np.random.default_rng(0), 1 + max(matching.truth.image.max(), matching.predicted.image.max())
    for times in rng.multinomial(images, np.full(images, 1 / images), count):
        yield choose_point(matching, list(point.thresholds), "", point.recall, times).thresholds
