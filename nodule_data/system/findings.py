"""What went wrong, as data."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["info", "warning", "error"]


class Finding(Struct, frozen=True):
    """One problem in one file. `shapes` counts the shapes that it left out, so that none goes unaccounted."""

    code: str
    severity: Severity
    file: str
    message: str
    shapes: int = 0


class NoduleError(Exception):
    """Bad input or a failure that the user can mend. The message names the file, the cause and the remedy."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)
