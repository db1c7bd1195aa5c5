"""Fields of an annotation that its reader does not know."""

import re

from nodule_data.system.findings import Severity

# Text is searched, so that one rule serves JSON and XML.
_NUMBER = r"(?<![\w.:/-])-?\d+(?:\.\d+)?(?![\w:/-])"
_GEOMETRIC = (
    r"(?i)box|rect|angle|rot|theta|poly|point|mask|seg|contour|region|roi|crop|offset|shift|scale|transform|matrix"
    r"|flip|mirror|radius|ellipse|circle|shape|coord|obb|^c?[xy]\d*$"
)
_SEARCHED = 2000
NUMBERS_IN_A_BOX = 4


def numbers_in(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, text[:_SEARCHED])]


def judge_field(name: str, text: str) -> tuple[Severity, str] | None:
    """How to report a field that is not read. None if it cannot hold or change a shape: plain words, or zeros."""
    numbers = numbers_in(text)
    is_set = any(numbers) or (
        not numbers and text.strip().lower() not in ("", "[]", "{}", '""', "null", "none", "false")
    )
    if is_set and (len(numbers) > 1 or re.search(_GEOMETRIC, name)):
        return "warning", f"the field {name!r:.60} is not read, and may hold or change a shape. Check the boxes."
    return ("info", f"the field {name!r:.60} is not read.") if any(numbers) else None
