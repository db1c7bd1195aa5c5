"""Versioned JSON: everything that the tool stores and reads back goes through here."""

from pathlib import Path
from typing import TypeVar

import msgspec

from nodule_data.dataset.findings import NoduleError
from nodule_data.dataset.output import StrPath, write_file

T = TypeVar("T")
FORMAT_VERSION = 1


class Stored(msgspec.Struct, kw_only=True):
    """The base of every stored record."""

    format_version: int = FORMAT_VERSION


def save(path: StrPath, record: Stored, indent: bool = True) -> None:
    data = msgspec.json.encode(record)
    write_file(path, msgspec.json.format(data) if indent else data)


def decode(data: bytes | str, kind: type[T], name: StrPath) -> T:
    try:
        version = msgspec.json.decode(data, type=Stored).format_version
        if version > FORMAT_VERSION:
            raise NoduleError(f"{name}: has format version {version}, from a newer nodule-data. Upgrade to open it.")
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        raise NoduleError(f"{name}: is damaged ({error}). Restore it from a copy, or make it again.") from error


def load(path: StrPath, kind: type[T]) -> T:
    return decode(Path(path).read_bytes(), kind, path)
