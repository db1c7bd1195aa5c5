"""A plate's grade from its defect counts, the same in the report and on the line."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodule_data.system.findings import NoduleError

GRADES = ("Good", "Neutral", "Poor")


class Grades(Struct, frozen=True):
    """The highest count that is still Good, and still Neutral. A class in `per_class` has limits of its own too."""

    good: int = 30
    neutral: int = 100
    per_class: dict[str, tuple[int, int]] = {}

    def __post_init__(self) -> None:
        if not all(0 <= good <= neutral for good, neutral in ((self.good, self.neutral), *self.per_class.values())):
            raise ValueError("grade limits must be 0 <= good <= neutral")

    def grade(self, counts: Mapping[str, int]) -> str:
        """The worst of the total's grade and those of the classes with their own limits."""
        checks = [(sum(counts.values()), (self.good, self.neutral))]
        checks += [(counts.get(label, 0), limits) for label, limits in self.per_class.items()]
        return GRADES[max(int(count > good) + int(count > neutral) for count, (good, neutral) in checks)]

    def check_classes(self, classes: Iterable[str]) -> None:
        """Refuse limits for a class that does not exist: they would never apply."""
        known = list(classes)
        if unknown := [label for label in self.per_class if label not in known]:
            raise NoduleError(f"--grades: no class is named {unknown[0]!r}. The classes are: {', '.join(known)}.")


def parse_grades(texts: Iterable[str], base: Grades | None = None) -> Grades:
    """Grades from `30,100` (all defects together) and `crack=0,2` (one class), on top of `base`."""
    grades = base or Grades()
    for text in texts:
        label, _, limits = text.rpartition("=")
        try:
            good, neutral = map(int, limits.split(","))
            if label:
                grades = Grades(grades.good, grades.neutral, {**grades.per_class, label: (good, neutral)})
            else:
                grades = Grades(good, neutral, grades.per_class)
        except ValueError:
            raise NoduleError(
                f"--grades {text}: give the highest Good and the highest Neutral count, as 30,100 or CLASS=0,2."
            ) from None
    return grades
