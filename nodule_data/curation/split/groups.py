"""Which images must share a split, and why."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nodule_data.curation.duplicates.disjoint_sets import DisjointSets
from nodule_data.curation.duplicates.search import find_duplicates
from nodule_data.curation.split.name_groups import group_keys, named_copies
from nodule_data.curation.split.recurring_parts import recurring_parts
from nodule_data.curation.split.whole_photographs import copies_of_cut
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.system.findings import Finding

# Each reason reads between two file names.
REASONS = {
    "exact": "is the same file as",
    "near": "is a near duplicate of",
    "mirror": "is a mirror image of",
    "overlap": "shows part of the same picture as",
    "name": "is named as a copy of the same image as",
    "origin": "was flipped or cut from the same image as",
    "group": "is in the same group as",
}
COPY_REASONS = ("exact", "near", "mirror", "overlap")  # what the pixels show


class Link(NamedTuple):
    first: int
    second: int
    reason: str  # a key of REASONS


class Grouping(NamedTuple):
    groups: list[int]  # for each sample, the position of its group's first sample
    links: list[Link]
    unreadable: dict[int, Finding]  # the samples whose pixels could not be compared
    findings: list[Finding]
    flat: list[int]  # the samples that show nothing when they are small
    signatures: list[bytes | None]  # for each sample, unless it is unreadable


def find_groups(
    samples: Sequence[Sample],
    pattern: str | None = None,
    intensity: Intensity | None = None,
    sources: Sequence[str] = (),
) -> Grouping:
    """Join duplicates, copies of one original, earlier groups, and the images in which `pattern` finds one key.

    A sample with no `image` stands for one that is gone. It is known by its name, its digests and its signature.
    `sources` are the folders that the samples were read from.
    """
    names = [sample.origin.name for sample in samples]
    keys = group_keys(names, pattern) if pattern else []
    findings = [
        Finding("no-group", "warning", sample.name, f"--group {pattern} does not match it, so it is placed by itself.")
        for sample, key in zip(samples, keys, strict=False)
        if key is None and sample.image
    ]
    duplicates = find_duplicates(samples, intensity)
    links = [
        *_equal((sample.origin.version for sample in samples), "origin"),
        *(Link(first, second, "exact") for first, second in duplicates.exact),
        *(Link(*match) for match in duplicates.near),
        *_same_content(samples),
        *(Link(first, second, "name") for first, second in named_copies(names)),
        *_equal(keys, "group"),
        *_equal((sample.group for sample in samples), "group"),
    ]
    sets = DisjointSets()
    links = [link for link in links if sets.merge(link.first, link.second) or link.reason in COPY_REASONS]
    cut = copies_of_cut(samples, duplicates.signatures, sets, sources)
    links += [Link(first, second, "origin") for first, second in cut if sets.merge(first, second)]
    unreadable = {
        index: Finding("unreadable-image", "error", samples[index].name, why.removeprefix(f"{samples[index].image}: "))
        for index, why in sorted(duplicates.unreadable.items())
    }
    groups = [sets[index] for index in range(len(samples))]
    if not pattern:
        findings += recurring_parts(samples, groups)
    return Grouping(groups, links, unreadable, findings, duplicates.flat, duplicates.signatures)


def _same_content(samples: Sequence[Sample]) -> Iterator[Link]:
    firsts: dict[str, int] = {}
    for index, sample in enumerate(samples):
        for digest in sorted(sample.contents):
            if (first := firsts.setdefault(digest, index)) != index:
                yield Link(first, index, "origin")


def _equal(keys: Iterable[Hashable | None], reason: str) -> Iterator[Link]:
    firsts: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key is not None and (first := firsts.setdefault(key, index)) != index:
            yield Link(first, index, reason)
