"""Paths in records: absolute in memory, and on disk relative to the record, so that a project can be moved or copied.

A field takes part by having the type `StoredPath`, however deep in the record it lies.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from filecmp import cmpfiles
from functools import cache, lru_cache
from heapq import nsmallest
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import force_setattr

from nodule_data.system.output import MANIFEST

StoredPath = Annotated[str, "stored path"]

T = TypeVar("T", bound=Struct)
Change = Callable[[str], str]
_Walk = Callable[[Any, Change], Any]

_PROBES = 16  # how many of a branch's paths are looked for, to tell where it is


def map_paths(value: T, change: Change) -> T:
    """A copy of `value` with `change` applied to each of its stored paths."""
    walk = _walk_for(type(value))
    return walk(value, change) if walk else value


def paths_in(value: Struct) -> set[str]:
    paths: set[str] = set()

    def note(path: str) -> str:
        paths.add(path)
        return path

    map_paths(value, note)
    return paths


def has_paths(kind: type[Struct]) -> bool:
    return _walk_for(kind) is not None


def to_relative(value: T, folder: str) -> T:
    """With paths that start with `./` or `../` and have forward slashes. One on another drive stays absolute."""

    @cache
    def relative_folder(path: str) -> str:
        try:
            relative = os.path.relpath(path, folder).replace(os.sep, "/")
        except ValueError:
            return path
        return relative if relative.split("/")[0] in (".", "..") else f"./{relative}"

    @cache
    def prefix(head: str) -> str | None:
        """None for a folder above the record, where the way to an entry depends on which entry it is."""
        if not os.path.isabs(head) or os.path.join(folder, "").startswith(head) or relative_folder(head) == head:
            return None
        return f"{relative_folder(head)}/"

    @lru_cache  # every image repeats its source's folder
    def relative(path: str) -> str:
        cut = path.rfind(os.sep) + 1
        if start := prefix(path[:cut]):
            return start + path[cut:]
        return relative_folder(path) if os.path.isabs(path) else path

    return map_paths(value, relative)


def to_absolute(value: T, folder: str, old_folder: str) -> T:
    """With the paths of a record that is in `folder`, and was written in `old_folder`."""
    stayed = _left_behind(paths_in(value), folder, old_folder) if folder != old_folder else set()

    @cache
    def absolute_folder(path: str) -> str:
        return os.path.normpath(os.path.join(old_folder if _branch(path) in stayed else folder, path))

    def absolute(path: str) -> str:
        if not _is_relative(path):
            return path
        head, _, name = path.rpartition("/")
        return f"{absolute_folder(head)}{os.sep}{name}" if head.strip("./") else absolute_folder(path)

    return map_paths(value, absolute)


def _is_relative(path: str) -> bool:
    return path.startswith(("./", "../")) or path in (".", "..")


def _branch(path: str) -> tuple[int, str]:
    """How many folders a path climbs, and what it enters there. The paths of one branch move together."""
    parts = path.split("/")
    climbs = parts.count("..")
    return climbs, "".join(parts[climbs : climbs + 1])


def _left_behind(paths: Iterable[str], folder: str, old_folder: str) -> set[tuple[int, str]]:
    """The branches that did not come along when the record was moved or copied."""
    branches = defaultdict(list)
    for path in filter(_is_relative, paths):
        branches[_branch(path)].append(path)

    def found_from(start: str, branch: tuple[int, str]) -> str | None:
        places = (os.path.normpath(os.path.join(start, path)) for path in nsmallest(_PROBES, branches[branch], key=len))
        return next(filter(os.path.exists, places), None)

    here = {branch: found_from(folder, branch) for branch in branches}
    there = {branch: found_from(old_folder, branch) for branch in branches}
    # A copy of a whole project never leads back to the original, even for a folder that the copy has lost since.
    came_along = [climbs for (climbs, name), place in here.items() if place and place != there[climbs, name]]
    copied = max(came_along, default=0) if os.path.exists(old_folder) else 0
    stayed = {branch for branch in branches if branch[0] > copied and there[branch] and not here[branch]}
    return {branch for branch in stayed if not _renamed_in_copy(branches[branch], folder, old_folder)}


def _renamed_in_copy(paths: list[str], folder: str, old_folder: str) -> bool:
    """Whether the branch was copied too, and has another name there: a folder in its place holds the same files."""
    climbs, name = _branch(paths[0])
    old, here = Path(old_folder, "../" * climbs, name).resolve(), Path(folder, "../" * climbs).resolve()
    files = [Path(*path.split("/")[climbs + 1 :]) for path in nsmallest(_PROBES, paths, key=len)]
    files = [file for file in files if (old / file).is_file()]
    if not files or not os.path.exists(old_folder):
        return False
    # One of our own folders, such as another folder of fixes, holds copies without being one of the source.
    others = (other for other in here.iterdir() if not os.path.exists(other / MANIFEST))
    alike = ((old / file, other / file) for other in others for file in cmpfiles(old, other, files)[0])
    return any(not original.samefile(copy) for original, copy in alike)


@cache
def _walk_for(kind: Any) -> _Walk | None:
    """How to reach the stored paths in a value of this type; None if it can hold none."""
    if kind == StoredPath:
        return lambda path, change: change(path)
    if isinstance(kind, type) and issubclass(kind, Struct):
        hints = get_type_hints(kind, include_extras=True)
        fields = [(name, walk) for name in kind.__struct_fields__ if (walk := _walk_for(hints[name]))]
        return _struct_walk(fields) if fields else None
    container, parts = get_origin(kind), get_args(kind)
    if container is dict:
        keys, values = map(_walk_for, parts)
        return _dict_walk(keys or _keep, values or _keep) if keys or values else None
    if container in (list, tuple, Union, UnionType) and (inner := _walk_for(parts[0])):
        if container in (list, tuple):
            return lambda items, change: container([inner(item, change) for item in items])
        return lambda item, change: None if item is None else inner(item, change)  # `X | None`
    return None


def _struct_walk(fields: list[tuple[str, _Walk]]) -> _Walk:
    def walk_struct(value: Any, change: Change) -> Any:
        changed = value.__copy__()
        for name, walk in fields:
            force_setattr(changed, name, walk(getattr(value, name), change))
        return changed

    return walk_struct


def _dict_walk(keys: _Walk, values: _Walk) -> _Walk:
    return lambda items, change: {keys(key, change): values(item, change) for key, item in items.items()}


def _keep(value: Any, _: Change) -> Any:
    return value
