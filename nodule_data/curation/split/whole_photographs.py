"""Tiles that were written out cannot be compared with a whole image. The signature of their photograph can."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodule_data.curation.duplicates.disjoint_sets import DisjointSets
from nodule_data.curation.duplicates.families import Pair
from nodule_data.curation.split.lookalikes import signature_copies
from nodule_data.dataset.identity import shows_original
from nodule_data.dataset.model import Sample


def copies_of_cut(
    samples: Sequence[Sample], signatures: Sequence[bytes | None], sets: DisjointSets, sources: Sequence[str]
) -> Iterator[Pair]:
    """Pairs of positions: a tile, and an image that shows its photograph or was cut from a copy of it.

    `signatures` are the samples' own. The tiles of one of the `sources` were cut together, so they are not compared
    with each other. Merge each pair in `sets` before taking the next: three copies are found only one after another.
    """
    whole = {sample.origin.version for sample in samples if shows_original(sample)}
    folders = [os.path.join(source if os.path.isdir(source) else os.path.dirname(source), "") for source in sources]
    known: dict[bytes, int] = {}
    cut: dict[str | None, dict[bytes, int]] = defaultdict(dict)
    for index, (sample, own) in enumerate(zip(samples, signatures, strict=True)):
        origin = sample.origin
        if not sample.image:
            continue
        if unseen := origin.cut_from or (None if origin.version in whole else origin.signature):
            cut[max(filter(sample.image.startswith, folders), default=None)].setdefault(unseen, index)
        elif seen := origin.signature if origin.transform else own:
            known.setdefault(seen, index)
    for photographs in cut.values():
        # The fewer ask, since only the many can show that a match is better than a mere look-alike.
        few, many = sorted((photographs, known), key=len)
        askers, others = list(few.values()), list(many.values())
        for asker, other in signature_copies(list(few), list(many), [sets[index] for index in others]):
            yield askers[asker], others[other]
        known = photographs | known
