"""Hard examples: images whose labels are right and that a model still gets wrong.

The list lives with the images, in a hidden folder, so that every later run on them finds it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import field

from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.dataset.identity import find_again, identify
from nodule_data.dataset.model import Origin, Sample
from nodule_data.system import records


class _Hard(records.Record, tag="hard-examples"):
    images: list[str]
    digests: dict[str, str] = field(default_factory=dict)  # by name. An image with none is known by its name alone


def _file(root: str) -> Path:
    return Path(root, ".nodule-data", "hard-examples.json")


def hard_examples(root: str) -> dict[str, str | None]:
    """The hard examples of the source at `root`: the name that each had when it was listed, and its digest."""
    listed = records.load(_file(root), _Hard) if _file(root).is_file() else _Hard([])
    return {name: listed.digests.get(name) for name in listed.images}


def hard_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Those that show a hard example, or a tile or flip of one, whatever it is called now."""
    listed = {root: hard_examples(root) for root in {sample.origin.root for sample in samples}}
    digests = {digest for images in listed.values() for digest in images.values() if digest}
    names = {(root, name) for root, images in listed.items() for name, digest in images.items() if not digest}
    known = identify(samples) if digests else samples
    return [
        s for s, k in zip(samples, known, strict=True) if k.origin.digest in digests or k.origin.photograph in names
    ]


def mark_hard(root: str, source: Sequence[Sample], verdicts: Mapping[str, bool]) -> tuple[Rewrite | None, int]:
    """The list with those of the source's images put on it or taken off, and how many are new on it.

    There is no rewrite if the verdicts change nothing.
    """
    if not verdicts:
        return None, 0
    old, listed = read_if_there(_file(root)), hard_examples(root)
    found = find_again((Origin(root, name, "", digest=digest) for name, digest in listed.items()), source)
    before = {name: digest for name, digest in listed.items() if name not in found and name not in verdicts}
    before |= {sample.name: sample.digest for sample in found.values()}
    judged = {sample.name: sample.digest for sample in identify([s for s in source if s.name in verdicts])}
    after = {name: digest for name, digest in sorted((before | judged).items()) if verdicts.get(name, True)}
    new = records.encode(_Hard(list(after), {name: digest for name, digest in after.items() if digest}))
    return Rewrite(_file(root), old, new) if after != before else None, len(after.keys() - before.keys())
