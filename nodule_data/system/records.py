"""Stored records: every JSON file of ours says its `kind` and its `format_version`, and goes through here."""

from pathlib import Path
from typing import TypeVar

import msgspec

from nodule_data.system import migrations
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST, StrPath, write_file

FORMAT_VERSION = 2


class Record(msgspec.Struct, kw_only=True, tag_field="kind"):
    """The base of every stored record. A subclass names its kind: `class Journal(Record, tag="journal")`."""

    format_version: int = FORMAT_VERSION


class _Header(msgspec.Struct):
    kind: str = ""
    format_version: int = 1


T = TypeVar("T", bound=Record)


def encode(record: Record, indent: bool = True) -> bytes:
    data = msgspec.json.encode(record)
    return msgspec.json.format(data) if indent else data


def save(path: StrPath, record: Record, indent: bool = True) -> None:
    write_file(path, encode(record, indent))


def decode(data: bytes | str, record_type: type[T], name: StrPath) -> T:
    """A record of any released version, as today's `record_type`. `name` says where it came from."""
    wanted = str(record_type.__struct_config__.tag)
    try:
        header = _read_header(data, name)
        if header.kind not in ("", wanted):
            raise NoduleError(f"{name}: holds a record of the kind '{header.kind}', where '{wanted}' is needed.")
        if header.format_version < FORMAT_VERSION:
            fields = migrations.upgrade(msgspec.json.decode(data), wanted, header.format_version)
            data = msgspec.json.encode(fields | {"format_version": FORMAT_VERSION})
        return msgspec.json.decode(data, type=record_type)
    except (ValueError, RecursionError) as error:
        raise _damaged(name, error) from error


def load(path: StrPath, record_type: type[T]) -> T:
    return decode(Path(path).read_bytes(), record_type, path)


def folder_kind(folder: StrPath) -> str | None:
    """What a folder of ours is: a dataset, run, fixes, demo or ablation. None if this tool did not make it."""
    path = Path(folder, MANIFEST)
    if not path.is_file():
        return None
    data = path.read_bytes()
    try:
        return _read_header(data, path).kind or migrations.kind_of_first_manifest(data)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, error) from error


def _read_header(data: bytes | str, name: StrPath) -> _Header:
    header = msgspec.json.decode(data, type=_Header)
    if header.format_version > FORMAT_VERSION:
        raise NoduleError(
            f"{name}: has format version {header.format_version}, from a newer nodule-data. Upgrade to open it."
        )
    return header


def _damaged(name: StrPath, error: Exception) -> NoduleError:
    return NoduleError(f"{name}: is damaged ({error}). Restore it from a copy, or make it again.")
