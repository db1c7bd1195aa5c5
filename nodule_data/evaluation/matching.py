"""The one matching of predictions to labels. Every count, list and view comes from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.metrics import IOUS, least_box_iou, match
from nodule_data.evaluation.overlap import Pairs, overlapping

_LARGE = 20_000  # defects


@dataclass(frozen=True)
class Matching:
    """COCO's greedy matching, strongest prediction first, so a score threshold only cuts it short.

    It is by boxes, unless `truth` has masks.
    """

    truth: Boxes
    predicted: Boxes  # ranked
    classes: int
    iou: float

    @cached_property
    def pairs(self) -> Pairs:
        """Each prediction (first) with each truth (second) that it overlaps, whatever their classes."""
        return overlapping(self.predicted, self.truth)

    @cached_property
    def taken(self) -> np.ndarray:
        """The truth that each prediction takes, or -1."""
        return self.sweep[0] if self.iou == IOUS[0] else self._match([self.iou])[0]

    @cached_property
    def sweep(self) -> np.ndarray:
        """`taken` at COCO's IoUs, for the interval of mAP. On a large set, three of them give the same spread."""
        return self._match((IOUS if len(self.truth) <= _LARGE else IOUS[::4]).tolist())

    def _match(self, ious: Sequence[float]) -> np.ndarray:
        # Most predictions are near no truth of their class, and so cannot change the result.
        guess, truth, iou = self.pairs
        near = (iou >= least_box_iou(self.truth, ious) - 1e-9) & (
            self.predicted.label[guess] == self.truth.label[truth]
        )
        rows = np.bincount(guess[near | self.truth.crowd[truth]]).nonzero()[0]
        taken = np.full((len(ious), len(self.predicted)), -1, np.int32)
        taken[:, rows] = match(self.truth, self.predicted[rows], self.classes, ious)
        return taken

    def kept(self, thresholds: np.ndarray) -> np.ndarray:
        """Which predictions reach their class's threshold."""
        return self.predicted.score >= thresholds[self.predicted.label]

    def judge(self, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which predictions are right, and which are wrong. One on a crowd is neither."""
        return np.append(~self.truth.crowd, False)[taken], taken < 0

    @cached_property
    def by_score(self) -> np.ndarray:
        return np.argsort(-self.predicted.score, kind="stable")

    @cached_property
    def class_rows(self) -> list[np.ndarray]:
        """Each class's predictions, strongest first."""
        labels = self.predicted.label[self.by_score]
        return [self.by_score[labels == label] for label in range(self.classes)]

    @cached_property
    def truths(self) -> np.ndarray:
        """How many defects each class has."""
        return np.bincount(self.truth.label[~self.truth.crowd], minlength=self.classes)
