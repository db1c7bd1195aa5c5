"""What the plant cares about: each plate's count and grade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.dataset.grades import GRADES, Grades
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.bootstrap import Resamples
from nodule_data.evaluation.intervals import Figure
from nodule_data.evaluation.matching import Matching


class LineGrades(NamedTuple):
    """What a line file makes of the plates, by image. All faces of a plate have its grade."""

    true: np.ndarray
    predicted: np.ndarray
    shown_by: np.ndarray  # the one image that stands for its plate. -1 if a face of that plate is missing
    incomplete: int  # the plates with a missing face
    rule: str
    file: str


@dataclass(frozen=True)
class Plates:
    """Counts at the operating point, each by image and class."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    classes: Sequence[str]
    grades: Grades
    line: LineGrades | None = None  # in place of `grades`

    @property
    def rule(self) -> str:
        return f"By the line file. {self.line.rule}" if self.line else self.grades.text()

    @cached_property
    def _shown_by(self) -> np.ndarray:
        return self.line.shown_by if self.line else np.arange(len(self.tp))

    @cached_property
    def graded(self) -> np.ndarray:
        """The images that stand for a plate."""
        return self._shown_by == np.arange(len(self.tp))

    @cached_property
    def seen(self) -> np.ndarray:
        """The plates on which a defect is found."""
        return np.isin(self._shown_by, self._shown_by[self.tp.any(1)])

    @cached_property
    def truths(self) -> np.ndarray:
        return (self.tp + self.fn).sum(1)

    @cached_property
    def predicted(self) -> np.ndarray:
        return (self.tp + self.fp).sum(1)

    @cached_property
    def true_grades(self) -> np.ndarray:
        return self.line.true if self.line else self._grade(self.tp + self.fn)

    @cached_property
    def predicted_grades(self) -> np.ndarray:
        return self.line.predicted if self.line else self._grade(self.tp + self.fp)

    @property
    def bad(self) -> np.ndarray:
        """The plates whose labels give a grade below Good."""
        return self.graded & (self.true_grades > 0)

    @property
    def good(self) -> np.ndarray:
        return self.graded & (self.true_grades == 0)

    @property
    def passed(self) -> np.ndarray:
        """The plates that the model grades Good."""
        return self.predicted_grades == 0

    def _grade(self, counts: np.ndarray) -> np.ndarray:
        grades = (self.grades.grade(dict(zip(self.classes, row, strict=True))) for row in counts.tolist())
        return np.fromiter(map(GRADES.index, grades), int)

    def shares(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The figures from 0 to 1 that are one sum over images divided by another."""
        tp, varied = self.tp.sum(1), self.graded & (len(set(self.true_grades[self.graded].tolist())) > 1)
        return {
            "precision": (tp, self.predicted),
            "recall": (tp, self.truths),
            "f1": (tp, (self.predicted + self.truths) / 2),
            # If every plate has one true grade, a model that always gives that grade would score 100%.
            "grade_accuracy": (varied & (self.true_grades == self.predicted_grades), varied),
            "passed_share": (self.bad & self.passed, self.bad),
            "unseen_share": (self.bad & (self.passed | ~self.seen), self.bad),
            "rejected_share": (self.good & ~self.passed, self.good),
        }

    def means(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The figures that are a mean over plates: each plate's value, and whether it counts."""
        error, each, marked = self.predicted - self.truths, np.ones(len(self.tp), bool), self.truths > 0
        return {
            "count_error": (np.abs(error), each),
            "count_bias": (error, each),
            "relative_count_error": (marked * np.abs(error) / np.maximum(self.truths, 1), marked),
        }

    @cached_property
    def values(self) -> dict[str, float | None]:
        return {
            name: share(above.sum(), below.sum()) for name, (above, below) in (self.shares() | self.means()).items()
        }

    def figure(self, name: str) -> float | None:
        return self.values[name]

    def figures(self, resamples: Resamples) -> dict[str, Figure]:
        marked = self.truths[self.truths > 0]
        least = {"relative_count_error": 1 / float(marked.min()) if len(marked) else 1.0}
        return {name: resamples.share(*parts) for name, parts in self.shares().items()} | {
            name: resamples.mean(*parts, least.get(name, 1.0), signed=name == "count_bias")
            for name, parts in self.means().items()
        }

    def summary(self) -> dict[str, Any]:
        confusion = np.zeros((len(GRADES), len(GRADES)), int)
        np.add.at(confusion, (self.true_grades, self.predicted_grades), self.graded)
        return {
            **{name: self.figure(name) for name in (*self.means(), "grade_accuracy", "passed_share", "rejected_share")},
            "grade_confusion": {
                grade: dict(zip(GRADES, row, strict=True))
                for grade, row in zip(GRADES, confusion.tolist(), strict=True)
            },
            "defective": int(self.bad.sum()),
            "defective_passed": int((self.bad & self.passed).sum()),
            "good": int(self.good.sum()),
            "good_rejected": int((self.good & ~self.passed).sum()),
            "rule": self.rule,
        }


def count_plates(dataset: Dataset, matching: Matching, thresholds: Mapping[str, float], grades: Grades) -> Plates:
    shape = len(dataset.samples), len(dataset.classes)

    def count(boxes: Boxes, mask: np.ndarray) -> np.ndarray:
        cells = boxes.image[mask] * shape[1] + boxes.label[mask]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    kept = matching.kept(np.array([thresholds[name] for name in dataset.classes]))
    tp, fp = (count(matching.predicted, kept & mask) for mask in matching.judge(matching.taken))
    return Plates(tp, fp, count(matching.truth, ~matching.truth.crowd) - tp, dataset.classes, grades)


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
