"""What the line says about one plate."""

import uuid
from typing import NamedTuple

from msgspec import Struct, field

from nodule_data.dataset.grades import GRADES
from nodule_data.system.plurals import counted

ERROR = "Error"
OUTCOMES = (*GRADES, ERROR)


class Defect(Struct, frozen=True, gc=False, omit_defaults=True):
    label: str
    xyxy: list[float]  # in the pixels of its picture
    score: float
    place: list[float]  # its centre, as shares of the plate's width and height
    camera: str | None = None
    size_mm: float | None = None
    area_mm2: float | None = None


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
    reason: str | None = None  # the rule that decided the grade
    id: str = ""  # from the file's name, the PLC or a counter
    key: str = field(default_factory=lambda: uuid.uuid4().hex)  # no other row has it, in any log
    line: str | None = None  # the name in the line file
    defects: list[Defect] = []
    model_hash: str | None = None  # SHA-256 of the exported file
    rules: str | None = None  # all that were in force
    brightness: float | None = None
    sharpness: float | None = None
    override: str | None = None  # the grade that an operator gave it later
    override_reason: str | None = None
    override_time: float | None = None


class Thresholds(NamedTuple):
    """None stands for the model's own, which may differ from class to class."""

    conf: float | None = None
    iou: float | None = None


def describe_totals(totals: dict[str, int]) -> str:
    each = ", ".join(f"{count:,} {grade}" for grade, count in totals.items())
    return f"{counted(sum(totals.values()), 'plate')}: {each}"


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode
