"""Find earlier images by their signatures, when their files cannot be compared."""

import posixpath
from collections.abc import Callable, Collection, Hashable, Sequence

from nodule_data.curation.duplicates.retouched import retouched_copies
from nodule_data.curation.duplicates.signatures import copies_of_absent
from nodule_data.curation.duplicates.survey import sign
from nodule_data.curation.split.earlier import unique_pairs
from nodule_data.dataset.identity import identify, with_signatures
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.runs.lineage import held_out_contents, learned_samples
from nodule_data.runs.run import Run


def _box_sizes(sample: Sample) -> Hashable:
    """Trimming an image moves its boxes, and leaves their sizes."""
    return tuple((b.label, round(b.xyxy[2] - b.xyxy[0]), round(b.xyxy[3] - b.xyxy[1])) for b in sample.boxes)


_HINTS: tuple[Callable[[Sample], Hashable], ...] = (
    lambda sample: sample.origin.photograph,
    lambda sample: posixpath.splitext(posixpath.basename(sample.origin.name))[0],
    _box_sizes,
)


def hinted_pairs(earlier: Sequence[Sample], samples: Sequence[Sample]) -> list[tuple[Sample, Sample]]:
    """An earlier image and a present one that alone share a path, a name or the sizes of their boxes."""
    return [pair for hint in _HINTS for pair in unique_pairs(earlier, samples, hint)]


def lookalikes(earlier: Sequence[Sample], samples: Sequence[Sample], groups: Sequence[int]) -> dict[bytes, int]:
    """By the signature of an earlier image: the group of the sample that is a copy of it."""
    absent = list(dict.fromkeys(signature for old in earlier for signature in old.origin.signatures))
    if not absent:
        return {}
    group_of = {seen: group for s, group in zip(samples, groups, strict=True) for seen in s.origin.signatures}
    present, families = list(group_of), list(group_of.values())
    rows, columns = ({signature: place for place, signature in enumerate(side)} for side in (absent, present))
    hints = {
        (rows[old.origin.signature], columns[new.origin.signature])
        for old, new in hinted_pairs(earlier, samples)
        if old.origin.signature and new.origin.signature
    }
    return {absent[position]: families[copy] for position, copy in signature_copies(absent, present, families, hints)}


def signature_copies(
    absent: Sequence[bytes], present: Sequence[bytes], families: Sequence[int], hints: Collection[tuple[int, int]] = ()
) -> list[tuple[int, int]]:
    """Pairs of a position in `absent` and one in `present`, which is a copy of it, retouched or not."""
    plain = dict(copies_of_absent(absent, present, families))  # which is much the quicker search
    return [*plain.items(), *retouched_copies(absent, present, families, hints, plain)]


def learned_copies(runs: Sequence[Run], samples: Sequence[Sample], intensity: Intensity | None) -> set[str]:
    """The names of the samples that any of the runs has learned, saved anew or retouched. It may read every sample.

    A signature cannot tell two photographs of one spot apart, so it does not overrule what a run itself held out.
    """
    samples, questions = identify(samples) if runs else (), []
    for run in runs:
        learned, held_out = learned_samples(run), held_out_contents(run)
        unknown = {sample.name for sample in samples if held_out.isdisjoint(sample.contents)}
        if unknown and any(old.origin.signature for old in learned):
            questions.append((learned, unknown))
    if not questions:
        return set()
    samples = with_signatures(samples, sign(samples, intensity))
    firsts: dict[bytes | None, int] = {}
    groups = [firsts.setdefault(sample.origin.signature, index) for index, sample in enumerate(samples)]
    copies: set[str] = set()
    for learned, unknown in questions:
        found = set(lookalikes(learned, samples, groups).values())
        copies |= unknown & {sample.name for sample, group in zip(samples, groups, strict=True) if group in found}
    return copies
