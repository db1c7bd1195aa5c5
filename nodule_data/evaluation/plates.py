"""What the plant cares about: each plate's count and grade."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nodule_data.dataset.grades import GRADES, Grades


@dataclass(frozen=True)
class Plates:
    """Counts at the operating point, each by image and class."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    classes: Sequence[str]
    grades: Grades

    @cached_property
    def truths(self) -> np.ndarray:
        return (self.tp + self.fn).sum(1)

    @cached_property
    def predicted(self) -> np.ndarray:
        return (self.tp + self.fp).sum(1)

    @cached_property
    def true_grades(self) -> np.ndarray:
        return self._grade(self.tp + self.fn)

    @cached_property
    def predicted_grades(self) -> np.ndarray:
        return self._grade(self.tp + self.fp)

    def _grade(self, counts: np.ndarray) -> np.ndarray:
        grades = (self.grades.grade(dict(zip(self.classes, row, strict=True))) for row in counts.tolist())
        return np.fromiter(map(GRADES.index, grades), int)

    def ratios(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The figures that are one sum over images divided by another."""
        error, each, defective = self.predicted - self.truths, np.ones(len(self.tp)), self.truths > 0
        tp = self.tp.sum(1)
        return {
            "precision": (tp, self.predicted),
            "recall": (tp, self.truths),
            "f1": (2 * tp, self.predicted + self.truths),
            "count_error": (np.abs(error), each),
            "count_bias": (error, each),
            "relative_count_error": (defective * np.abs(error) / np.maximum(self.truths, 1), defective),
            "grade_accuracy": (self.true_grades == self.predicted_grades, each),
        }

    def figure(self, name: str) -> float | None:
        above, below = self.ratios()[name]
        return share(above.sum(), below.sum())

    def summary(self) -> dict[str, Any]:
        confusion = np.zeros((len(GRADES), len(GRADES)), int)
        np.add.at(confusion, (self.true_grades, self.predicted_grades), 1)
        defective, flagged = self.truths > 0, self.predicted > 0
        return {
            **{name: self.figure(name) for name in ("count_error", "count_bias", "relative_count_error")},
            "grade_accuracy": self.figure("grade_accuracy"),
            "grade_confusion": {
                grade: dict(zip(GRADES, row, strict=True))
                for grade, row in zip(GRADES, confusion.tolist(), strict=True)
            },
            "defective": int(defective.sum()),
            "defective_passed": int((defective & ~flagged).sum()),
            "good": int((~defective).sum()),
            "good_rejected": int((~defective & flagged).sum()),
        }


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
