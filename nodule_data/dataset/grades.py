"""A plate's grade from its defect counts, the same in the report and on the line. A plate passes if it is Good."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodule_data.dataset.model import Dataset
from nodule_data.system.findings import NoduleError
from nodule_data.system.plurals import counted

GRADES = ("Good", "Neutral", "Poor")

_SPAN_SHARE = 0.05  # of the plates with defects: fewer on one side of a limit are outliers


class Grades(Struct, frozen=True):
    """The highest count that is still Good, and still Neutral. A class in `per_class` has limits of its own too.

    Limits of 0 and 0 mean that any defect fails, except in the classes that have their own.
    """

    good: int = 30
    neutral: int = 100
    per_class: dict[str, tuple[int, int]] = {}

    def __post_init__(self) -> None:
        if not all(0 <= good <= neutral for good, neutral in ((self.good, self.neutral), *self.per_class.values())):
            raise ValueError("grade limits must be 0 <= good <= neutral")

    def grade(self, counts: Mapping[str, int]) -> str:
        """The worst of the total's grade and those of the classes with their own limits."""
        total = sum(count for label, count in counts.items() if self.neutral or label not in self.per_class)
        checks = [(total, (self.good, self.neutral))]
        checks += [(counts.get(label, 0), limits) for label, limits in self.per_class.items()]
        return GRADES[max(int(count > good) + int(count > neutral) for count, (good, neutral) in checks)]

    def text(self) -> str:
        """The rule in words."""
        own = [f"For {label}: {_limits_text(*limits)}." for label, limits in self.per_class.items()]
        total = _limits_text(self.good, self.neutral)
        if not own:
            return f"{total[0].upper()}{total[1:]}."
        scope = "all classes together" if self.neutral else "other classes"
        return " ".join([*own, f"For {scope}: {total}.", "A plate takes the worst of these grades."])

    def check_classes(self, classes: Iterable[str]) -> None:
        """Refuse limits for a class that does not exist: they would never apply."""
        known = list(classes)
        if unknown := [label for label in self.per_class if label not in known]:
            raise NoduleError(f"--grades: no class is named {unknown[0]!r}. The classes are: {', '.join(known)}.")


COPPER_PAPER = Grades(30, 100)
ANY_DEFECT_FAILS = Grades(0, 0)

# Limits as a caller gives them: whole, or as the texts of `--grades`.
GivenGrades = Grades | Iterable[str] | None


def _limits_text(good: int, neutral: int) -> str:
    if not neutral:
        return "any defect fails (Poor), and a plate with none is Good"
    passing = f"up to {counted(good, 'defect')}" if good else "no defect"
    middle = f" up to {neutral:,} is Neutral," if neutral > good else ""
    return f"{passing} is Good,{middle} and more is Poor"


def default_grades(dataset: Dataset) -> Grades:
    """The copper paper's limits if the labelled plates lie on both sides of its limit for Poor. Else any defect fails.

    Those limits are for plates that always carry many small defects. On other data they would pass nearly every plate.
    """
    counts = [count for sample in dataset.samples if (count := sum(not box.crowd for box in sample.boxes))]
    poor = sum(count > COPPER_PAPER.neutral for count in counts)
    spanned = min(poor, len(counts) - poor) >= max(_SPAN_SHARE * len(counts), 1)
    return COPPER_PAPER if spanned else ANY_DEFECT_FAILS


def grades_for(given: GivenGrades, base: Grades, classes: Iterable[str]) -> Grades:
    """The limits that apply: `given` if it is whole, else its texts on top of `base`."""
    if not isinstance(given, Grades):
        given = parse_grades([given] if isinstance(given, str) else given or (), base)
    given.check_classes(classes)
    return given


def parse_grades(texts: Iterable[str], base: Grades = ANY_DEFECT_FAILS) -> Grades:
    """Grades from `30,100` (all defects together) and `crack=0,2` (one class), on top of `base`."""
    grades = base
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
