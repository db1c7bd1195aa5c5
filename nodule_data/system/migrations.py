"""The one place that knows what earlier versions stored. It works on plain JSON values, and rewrites no file."""

from collections.abc import Callable
from typing import Any

import msgspec

Fields = dict[str, Any]

# By kind, and by the version that the step reads. A kind with no row has only gained fields that have defaults.
STEPS: dict[tuple[str, int], Callable[[Fields], Fields]] = {}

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
