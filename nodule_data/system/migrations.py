"""The one place that knows what earlier versions stored. It works on plain JSON values, and rewrites no file."""

import os
from collections.abc import Callable, Iterable
from heapq import nsmallest
from pathlib import Path
from typing import Any

import msgspec

Fields = dict[str, Any]


def _run_place(fields: Fields) -> Fields:
    return fields | {"written_in": os.path.dirname(fields.get("folder", ""))}


def _journal_place(fields: Fields) -> Fields:
    return fields | {"written_in": os.path.dirname(fields.get("store", ""))}


def _open_rates(fields: Fields) -> Fields:
    """A row that named no rates held the defaults of its time. Today it leaves them to `train`."""
    defaults = {"lr": 0.003, "backbone_lr": 0.33}
    rows = {
        name: row | {rate: None for rate, default in defaults.items() if row.get(rate) == default}
        for name, row in fields["rows"].items()
    }
    return fields | {"rows": rows}


# By kind, and by the version that the step reads. A kind with no row has only gained fields that have defaults.
STEPS: dict[tuple[str, int], Callable[[Fields], Fields]] = {
    ("run", 1): _run_place,
    ("journal", 1): _journal_place,
    ("ablation-rows", 1): _open_rates,
}

# Version 1 had no `kind`. Each kind of folder had a key of its own in `nodule-data.json`, but for an ablation's.
_FIRST_MANIFEST_KEYS = {"images": "dataset", "dataset": "run", "batch": "fixes", "demo": "demo"}


def upgrade(fields: Fields, kind: str, version: int) -> Fields:
    """The fields of a record of an older `version`, as the current version has them."""
    for (step_kind, step_version), step in sorted(STEPS.items()):
        if step_kind == kind and step_version >= version:
            fields = step(fields)
    return fields


def kind_of_first_manifest(data: bytes) -> str:
    keys = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    return next((kind for key, kind in _FIRST_MANIFEST_KEYS.items() if key in keys), "ablation")


def first_folder(paths: Iterable[str], folder: str) -> str:
    """Where a version 1 record that is now in `folder` was written, told from the absolute `paths` in it.

    Its project has moved if one of them is gone and lies near the record instead. It was copied if the path is in
    both places, and the record's folder is too.
    """
    here = Path(folder)
    for path in map(Path, nsmallest(8, sorted(paths), key=len)):
        for project in here.parents[:-1]:
            for old_project in reversed(path.parents):
                old_folder = old_project / here.relative_to(project)
                if os.path.exists(project / path.relative_to(old_project)):
                    if old_project == project:
                        return folder
                    if os.path.exists(old_folder) or not os.path.exists(path):
                        return str(old_folder)
    return folder


# The line log is SQLite and goes on taking rows, so it alone is upgraded in place. By the version that the step reads.
_LOG_STEPS = {
    1: (
        "ALTER TABLE plates ADD COLUMN reason TEXT",
        "ALTER TABLE plates ADD COLUMN digest TEXT",
        "ALTER TABLE plates ADD COLUMN key TEXT",
        "CREATE INDEX plates_by_digest ON plates (digest) WHERE digest IS NOT NULL",
        "CREATE UNIQUE INDEX plates_by_key ON plates (key)",
        "ALTER TABLE plates RENAME COLUMN id TO number",
        "ALTER TABLE plates ADD COLUMN id",
        "UPDATE plates SET id = number",
        *(f"ALTER TABLE plates ADD COLUMN {name} TEXT" for name in ("line", "defects", "model_hash", "rules")),
        *(f"ALTER TABLE plates ADD COLUMN {name} REAL" for name in ("brightness", "sharpness")),
        *(f"ALTER TABLE plates ADD COLUMN {name} TEXT" for name in ("override", "override_reason")),
        "ALTER TABLE plates ADD COLUMN override_time REAL",
        "DROP INDEX plates_by_time",
        "CREATE INDEX plates_by_time ON plates (time, grade, count, doubtful, brightness, sharpness, override)",
        "CREATE TABLE other_faces (stamp TEXT PRIMARY KEY, digest TEXT)",
        "CREATE INDEX other_faces_by_digest ON other_faces (digest)",
        "CREATE TABLE delivered (line TEXT, receiver TEXT, key TEXT, PRIMARY KEY (line, receiver))",
        # Version 1 noted a file as seen even if the model had failed on it.
        "UPDATE plates SET stamp = NULL WHERE error LIKE '%: the model failed (%' OR error LIKE 'The model''s output%'",
    )
}


def log_upgrade(version: int) -> list[str]:
    """The SQL that brings a line log of an older `version` to the current one."""
    return [statement for step_version, step in _LOG_STEPS.items() if step_version >= version for statement in step]
