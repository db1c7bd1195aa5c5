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

    @property
    def bad(self) -> np.ndarray:
        """The plates whose labels give a grade below Good."""
        return self.true_grades > 0

    @property
    def passed(self) -> np.ndarray:
        """The plates that the model grades Good."""
        return self.predicted_grades == 0

    def _grade(self, counts: np.ndarray) -> np.ndarray:
        grades = (self.grades.grade(dict(zip(self.classes, row, strict=True))) for row in counts.tolist())
        return np.fromiter(map(GRADES.index, grades), int)

    def ratios(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The figures that are one sum over images divided by another."""
        error, each, defective = self.predicted - self.truths, np.ones(len(self.tp)), self.truths > 0
        tp, varied = self.tp.sum(1), np.ptp(self.true_grades) > 0
        return {
            "precision": (tp, self.predicted),
            "recall": (tp, self.truths),
            "f1": (2 * tp, self.predicted + self.truths),
            "count_error": (np.abs(error), each),
            "count_bias": (error, each),
            "relative_count_error": (defective * np.abs(error) / np.maximum(self.truths, 1), defective),
            # If every plate has one true grade, a model that always gives that grade would score 100%.
            "grade_accuracy": ((self.true_grades == self.predicted_grades) * varied, each * varied),
        }

    def figure(self, name: str) -> float | None:
        above, below = self.ratios()[name]
        return share(above.sum(), below.sum())

    def summary(self) -> dict[str, Any]:
        confusion = np.zeros((len(GRADES), len(GRADES)), int)
        np.add.at(confusion, (self.true_grades, self.predicted_grades), 1)
        return {
            **{name: self.figure(name) for name in ("count_error", "count_bias", "relative_count_error")},
            "grade_accuracy": self.figure("grade_accuracy"),
            "grade_confusion": {
                grade: dict(zip(GRADES, row, strict=True))
                for grade, row in zip(GRADES, confusion.tolist(), strict=True)
            },
            "defective": int(self.bad.sum()),
            "defective_passed": int((self.bad & self.passed).sum()),
            "good": int((~self.bad).sum()),
            "good_rejected": int((~self.bad & ~self.passed).sum()),
            "rule": self.grades.text(),
        }


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
