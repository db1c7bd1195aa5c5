"""What a person has added to or changed in a folder that this tool made. `--overwrite` never deletes that."""

import hashlib
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest

from nodule_data.system.migrations import kind_of_first_manifest

# Other programs leave these behind: Ultralytics its caches, and file managers their own notes.
_LITTER = (".cache", ".npy", ".ds_store", "thumbs.db", "desktop.ini", ".partial", ".lock")
# What the commands write into the folders that have no list of their files. A run's `review` holds a person's verdicts.
_WRITTEN = {
    "run": (
        *("run.json", "card.json", "weights.safetensors", "checkpoint.safetensors", "history.csv", "metrics.json"),
        *("report.html", "round.json", "suspects.json", "lots.json", "predictions/*.json", "folds/*", "applied/*"),
    ),
    "ablation": ("ablation.json", "table.csv", "report.html", "runs/[0-9][0-9]*/*"),
    "demo": ("plates/plate_*", "plates/.nodule-data/*", "dataset/*", "run/*"),
}
_CLOCK_SLACK_S = 5


class _Contents(msgspec.Struct):
    """What this module needs of any folder's manifest."""

    kind: str = ""
    files: dict[str, str] | None = None
    images: dict[str, msgspec.Raw] = {}


def digest_of(data: bytes) -> str:
    """The hash by which every file is known."""
    return xxh3_64_hexdigest(data)


def digest_of_file(path: str) -> str:
    """The same for a file that may be too large to hold."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


def files_in(folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's name below the folder, with forward slashes, and its path."""
    for parent, _, names in os.walk(folder):
        prefix = os.path.join(parent[len(str(folder)) + 1 :], "").replace(os.sep, "/")
        yield from ((prefix + name, os.path.join(parent, name)) for name in names)


def is_litter(name: str) -> bool:
    return name.lower().endswith(_LITTER)


def is_link(path: str) -> bool:
    return os.path.islink(path) or os.stat(path).st_nlink > 1


def _contents(manifest: Path) -> _Contents:
    data = manifest.read_bytes()
    try:
        contents = msgspec.json.decode(data, type=_Contents)
        return msgspec.structs.replace(contents, kind=contents.kind or kind_of_first_manifest(data))
    except (ValueError, RecursionError):  # with the list of its files lost, any of them may be somebody's
        return _Contents("dataset", files={})


def kind_of(manifest: Path) -> str:
    return _contents(manifest).kind


def own_work(manifest: Path, applied: bool = False) -> Iterator[Path]:
    """The work of a person in the folder of this `manifest`. `applied`: if it is a folder of fixes, none is waiting."""
    folder, contents = manifest.parent, _contents(manifest)
    if contents.kind == "dataset":
        yield from _changed_files(manifest, contents)
    elif contents.kind in _WRITTEN:
        written = (manifest.name, *_WRITTEN[contents.kind])
        for name, path in sorted(files_in(folder)):
            if not (is_litter(name) or any(fnmatchcase(name, pattern) for pattern in written)):
                yield Path(path)
        for inner in sorted(folder.glob(f"*/**/{manifest.name}")):
            yield from own_work(inner)
    elif not (contents.kind == "fixes" and applied):
        yield folder


def _changed_files(manifest: Path, contents: _Contents) -> Iterator[Path]:
    written_at = manifest.stat().st_mtime
    image_types = tuple({os.path.splitext(name)[1] for name in contents.images})
    for name, path in sorted(files_in(manifest.parent)):
        if name == manifest.name or is_litter(name) or not os.path.exists(path):
            continue
        if contents.files is None:  # format version 1 listed only its images
            added = name.lower().endswith(image_types) and name not in contents.images
            changed = added or os.lstat(path).st_mtime > written_at + _CLOCK_SLACK_S
        elif name in contents.files:
            changed = digest_of(Path(path).read_bytes()) != contents.files[name] and not is_link(path)
        else:
            changed = True
        if changed:
            yield Path(path)
