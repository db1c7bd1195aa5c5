"""Stored records: every JSON file of ours says its `kind` and its `format_version`, and goes through here.

Fields of the type `StoredPath` are stored relative to the folder that holds the record.
"""

import os
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from nodule_data.system import migrations, stored_paths
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST, StrPath, write_file

FORMAT_VERSION = 2
# How `encode` starts a record.
_START, _START_BYTES = re.compile(rb'{\s*"kind":\s*"(\w+)"'), 64


class Record(msgspec.Struct, kw_only=True, tag_field="kind"):
    """The base of every stored record. A subclass names its kind: `class Journal(Record, tag="journal")`."""

    format_version: int = FORMAT_VERSION
    # Only on disk: what held the record's folder. It leads to data that stayed behind when that folder was moved.
    written_in: str | msgspec.UnsetType = msgspec.UNSET


class _Header(msgspec.Struct):
    kind: str = ""
    format_version: int = 1


T = TypeVar("T", bound=Record)


def encode(record: Record, indent: bool = True, folder: StrPath | None = None) -> bytes:
    """`folder` is where the record will lie. Without it, paths are stored as they are."""
    if folder is not None and stored_paths.has_paths(type(record)):
        folder = os.path.realpath(folder)
        record = replace(stored_paths.to_relative(record, folder), written_in=os.path.dirname(folder))
    data = msgspec.json.encode(record, enc_hook=tuple)  # for `DerivedBoxes`
    return msgspec.json.format(data) if indent else data


def save(path: StrPath, record: Record, indent: bool = True) -> None:
    write_file(path, encode(record, indent, Path(path).parent))


def decode(data: bytes | str, record_type: type[T], name: StrPath, folder: StrPath | None = None) -> T:
    """A record of any released version, as today's `record_type`.

    `name` says where it came from, and `folder` is where it lies now, if it was encoded with one.
    """
    wanted = str(record_type.__struct_config__.tag)
    try:
        header = _read_header(data, name)
        if header.kind not in ("", wanted):
            raise NoduleError(f"{name}: holds a record of the kind '{header.kind}', where '{wanted}' is needed.")
        if header.format_version < FORMAT_VERSION:
            fields = migrations.upgrade(msgspec.json.decode(data), wanted, header.format_version)
            data = msgspec.json.encode(fields | {"format_version": FORMAT_VERSION})
        record = msgspec.json.decode(data, type=record_type)
    except (ValueError, RecursionError) as error:
        raise _damaged(name, error) from error
    if folder is None or not stored_paths.has_paths(record_type):
        return record
    return _with_absolute_paths(record, os.path.realpath(folder), header.format_version)


def load(path: StrPath, record_type: type[T]) -> T:
    return decode(Path(path).read_bytes(), record_type, path, Path(path).parent)


def _with_absolute_paths(record: T, folder: str, version: int) -> T:
    old_folder = os.path.join(record.written_in, os.path.basename(folder)) if record.written_in else folder
    if version == 1:  # whose paths are absolute
        if not record.written_in:
            old_folder = migrations.first_folder(stored_paths.paths_in(record), folder)
        record = stored_paths.to_relative(record, old_folder)
    return replace(stored_paths.to_absolute(record, folder, old_folder), written_in=msgspec.UNSET)


def folder_kind(folder: StrPath) -> str | None:
    """What a folder of ours is: a dataset, run, fixes, demo or ablation. None if this tool did not make it."""
    path = Path(folder, MANIFEST)
    if not path.is_file():
        return None
    with open(path, "rb") as file:
        data = file.read(_START_BYTES)
        if start := _START.match(data):  # which spares reading a manifest of hundreds of megabytes
            return start[1].decode()
        data += file.read()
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
