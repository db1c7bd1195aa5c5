"""The customer's specification: a plate takes the worst grade of the rules that it breaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nodule_data.dataset.grades import GRADES, Grades
from nodule_data.line.line_file import Rule
from nodule_data.line.view import Measured, View
from nodule_data.system.findings import NoduleError
from nodule_data.system.plurals import counted


@dataclass(frozen=True)
class Specification:
    classes: Sequence[str]
    limits: Grades | None  # on counts, from the model or `--grades`
    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        for rule in self.rules:
            if rule.label is not None and rule.label not in self.classes:
                known = ", ".join(self.classes)
                raise NoduleError(f"The line file has a rule for {rule.label!r}, but the classes are: {known}.")

    @cached_property
    def text(self) -> str:
        rules = [f"{rule.grade}: {_rule_text(rule)}." for rule in self.rules]
        return " ".join([*rules, *([self.limits.text()] if self.limits else [])])

    def fault(self, views: Sequence[View]) -> str | None:
        """A rule that no defect in these pictures could break tells of a wrong scale."""
        span = max(view.span for view in views)
        for rule in self.rules:
            if rule.size_mm is not None and rule.size_mm >= span:
                return (
                    f"the rule for {rule.size_mm:g} mm can never be broken: all that is in view is {span:g} mm long. "
                    "Check the scale in the line file."
                )
        return None

    def counts(self, faces: Sequence[Measured]) -> dict[str, int]:
        labels = np.concatenate([face.found.labels for face in faces])
        return dict(zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist(), strict=True))

    def grade(self, faces: Sequence[Measured]) -> tuple[str, str]:
        """The grade of all the faces together, and the rule that decided it."""
        outcomes = [("Good", "no rule is broken")]
        for rule in self.rules:
            if found := self._breach(rule, faces):
                outcomes.append((rule.grade, f"{_rule_text(rule)} (found: {found})"))
        if self.limits:
            counts = self.counts(faces)
            outcomes.append((self.limits.grade(counts), f"a count of {sum(counts.values())}. {self.limits.text()}"))
        return max(outcomes, key=lambda outcome: GRADES.index(outcome[0]))

    def _breach(self, rule: Rule, faces: Sequence[Measured]) -> str | None:
        """What was found, if that breaks the rule."""
        if rule.label is not None:
            faces = [face.take(face.found.labels == self.classes.index(rule.label)) for face in faces]
        if rule.size_mm is not None:
            faces = [face.take(face.lengths.round(2) > rule.size_mm) for face in faces]  # as the log rounds them
        if rule.area_percent is not None:
            percent = 100 * sum(face.covered for face in faces) / sum(face.face_area for face in faces)
            return f"{percent:.3g}%" if percent > rule.area_percent else None
        lengths = np.concatenate([face.lengths for face in faces])
        if len(lengths) <= (rule.count or 0):
            return None
        return f"{len(lengths)}" + ("" if rule.size_mm is None else f", the longest {lengths.max():.2f} mm")


def _rule_text(rule: Rule) -> str:
    kind = f" of class {rule.label}" if rule.label else ""
    kind += "" if rule.size_mm is None else f" longer than {rule.size_mm:g} mm"
    if rule.area_percent is not None:
        text = f"defects{kind} on more than {rule.area_percent:g}% of the area"
    else:
        text = f"more than {counted(rule.count, 'defect')}{kind}" if rule.count else f"any defect{kind}"
    return f"{rule.name}: {text}" if rule.name else text
