"""Hard examples: images whose labels are right and that a model still gets wrong.

The list lives with the images, in a hidden folder, so that every later run on them finds it.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from nodule_data.curation.review.journal import Rewrite, read_if_there
from nodule_data.dataset import stored


class _Hard(stored.Stored):
    images: list[str]


def _file(root: str) -> Path:
    return Path(root, ".nodule-data", "hard-examples.json")


def hard_examples(root: str) -> set[str]:
    """The names, in the source at `root`, of its hard examples."""
    return set(stored.load(_file(root), _Hard).images) if _file(root).is_file() else set()


def mark_hard(root: str, verdicts: Mapping[str, bool]) -> Rewrite | None:
    """The list with those images put on it or taken off; None if that changes nothing."""
    old, before = read_if_there(_file(root)), hard_examples(root)
    after = {name for name in before | verdicts.keys() if verdicts.get(name, True)}
    new = msgspec.json.format(msgspec.json.encode(_Hard(sorted(after))))
    return Rewrite(_file(root), old, new) if after != before else None
