"""What the line says about one plate."""

from typing import NamedTuple

from msgspec import Struct

from nodule_data.dataset.grades import GRADES

ERROR = "Error"
OUTCOMES = (*GRADES, ERROR)


class Plate(Struct, frozen=True, gc=False):
    """A row of the log. With an `error`, the grade is "Error" and there is no count."""

    time: float  # seconds since 1970
    file: str
    grade: str
    count: int | None = None
    counts: dict[str, int] = {}  # by class
    error: str | None = None
    doubtful: bool = False
    kept: str | None = None  # its copy for labelling
    latency_ms: float | None = None
    model: str = ""
    conf: float | None = None  # the lowest class threshold
    iou: float | None = None
    reason: str | None = None  # what, besides the counts, bears on the grade


class Thresholds(NamedTuple):
    """None stands for the model's own, which may differ from class to class."""

    conf: float | None = None
    iou: float | None = None


def describe_totals(totals: dict[str, int]) -> str:
    return f"{sum(totals.values()):,} plates: " + ", ".join(f"{count:,} {grade}" for grade, count in totals.items())


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode
