"""Hard examples: images whose labels are right and that a model still gets wrong.

The list lives with the images, in a hidden folder, so that every later run on them finds it.
"""

from collections.abc import Mapping
from pathlib import Path

from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.system import records


class _Hard(records.Record, tag="hard-examples"):
    images: list[str]


def _file(root: str) -> Path:
    return Path(root, ".nodule-data", "hard-examples.json")


def hard_examples(root: str) -> set[str]:
    """The names, in the source at `root`, of its hard examples."""
    return set(records.load(_file(root), _Hard).images) if _file(root).is_file() else set()


def mark_hard(root: str, verdicts: Mapping[str, bool]) -> Rewrite | None:
    """The list with those images put on it or taken off; None if that changes nothing."""
    old, before = read_if_there(_file(root)), hard_examples(root)
    after = {name for name in before | verdicts.keys() if verdicts.get(name, True)}
    new = records.encode(_Hard(sorted(after)))
    return Rewrite(_file(root), old, new) if after != before else None
