"""Annotation files as JSON or lines, with errors that a user can act on."""

import re
from typing import Any, TypeVar

import msgspec

from nodule_data.dataset.model import IGNORED
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.text import read_bytes, to_text

T = TypeVar("T")
RESTORE = "Restore it from a copy, or label the image again"


def decode_json(data: bytes, kind: type[T] | Any) -> T:
    """Raises `msgspec.ValidationError` for sound JSON of another form, and `ValueError` for broken JSON."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError:
        raise
    except RecursionError:
        raise ValueError(f"the JSON is nested too deeply. {RESTORE}") from None
    except msgspec.DecodeError as error:
        if not (position := re.search(r"\(byte (\d+)\)", str(error))):
            raise ValueError(f"the file is {'cut off' if data.strip() else 'empty'}. {RESTORE}") from None
        at = int(position[1])
        line, near = (
            data.count(b"\n", 0, at) + 1,
            " ".join(data[max(at - 1, 0) : at + 12].decode("ascii", "replace").split()),
        )
        raise ValueError(f"line {line} is not valid JSON, near {near!r}. Fix that line") from None


def read_text(path: StrPath, encoding: str | None = None) -> str:
    try:
        return to_text(read_bytes(path), encoding)
    except ValueError as error:
        raise NoduleError(f"{path}: {error}.") from None


def read_lines(path: StrPath, encoding: str | None = None) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in read_text(path, encoding).splitlines() if line.strip()]


def read_names(path: StrPath, encoding: str | None = None) -> tuple[str, ...]:
    """Class names, one a line. The first lines of a Labelme `labels.txt` are not classes."""
    return tuple(name for name in read_lines(path, encoding) if name not in (IGNORED, "_background_"))


def number(value: float) -> str:
    """A coordinate as short text that reads back the same: `12`, not `12.0`."""
    return repr(round(value, 6)).removesuffix(".0")
