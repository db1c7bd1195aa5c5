"""The copies in a dataset, told by photograph and not file by file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodule_data.curation.audit.checks import Evidence
from nodule_data.curation.duplicates.disjoint_sets import DisjointSets
from nodule_data.curation.split.groups import COPY_REASONS, REASONS, Link
from nodule_data.dataset.model import Sample
from nodule_data.system.findings import Finding

COPY_CODES = ("duplicate-image", "near-duplicate")
_NAMES = {
    "exact": ("identical file", "identical files"),
    "mirror": ("mirror image", "mirror images"),
    "overlap": ("overlapping picture", "overlapping pictures"),
    "near": ("near copy", "near copies"),
}
_NUMBERS = dict(enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"], 1))


class Family(NamedTuple):
    """A photograph and its copies."""

    samples: tuple[Sample, ...]
    kind: str  # one of COPY_REASONS; "near" if they are of several kinds
    labels_differ: bool  # between two identical files

    @property
    def copies(self) -> str:
        return _counted(len(self.samples) - 1, self.kind)


def _counted(count: int, kind: str) -> str:
    return f"{_NUMBERS.get(count, f'{count:,}')} {_NAMES[kind][count > 1]}"


def _labels_differ(samples: Sequence[Sample], link: Link) -> bool:
    first, second = ({(box.label, box.xyxy) for box in samples[index].boxes} for index in link[:2])
    return link.reason == "exact" and first != second


def copy_findings(samples: Sequence[Sample], links: Sequence[Link]) -> Iterator[Evidence]:
    for link in links:
        if link.reason in COPY_REASONS:
            original, copy = samples[link.first], samples[link.second]
            message = f"{REASONS[link.reason]} {original.name}."
            if _labels_differ(samples, link):
                message += " Their labels differ: keep the better one."
            code = "duplicate-image" if link.reason == "exact" else "near-duplicate"
            yield Evidence(Finding(code, "warning", copy.name, message), (copy, original))


def find_families(samples: Sequence[Sample], links: Sequence[Link]) -> tuple[Family, ...]:
    links = [link for link in links if link.reason in COPY_REASONS]
    sets = DisjointSets()
    for link in links:
        sets.merge(link.first, link.second)
    by_family = defaultdict(list)
    for link in sorted(links):
        by_family[sets[link.first]].append(link)
    families = []
    for own in by_family.values():
        kind, *others = {link.reason for link in own}
        members = tuple(samples[index] for index in sorted({index for link in own for index in link[:2]}))
        families.append(Family(members, "near" if others else kind, any(_labels_differ(samples, x) for x in own)))
    return tuple(families)


def describe(families: Sequence[Family]) -> list[str]:
    """A sentence for each kind of copy."""
    lines = []
    for kind in _NAMES:
        counts = [len(family.samples) - 1 for family in families if family.kind == kind]
        if len(counts) == 1:
            what = f"1 photograph with {_counted(counts[0], kind)}"
        elif len(set(counts)) == 1:
            what = f"{len(counts):,} photographs, each with {_counted(counts[0], kind)}"
        elif counts:
            what = f"{len(counts):,} photographs with {_counted(sum(counts), kind)} in all"
        else:
            continue
        lines.append(f"{what}, which `split` keeps together.")
    if differing := [family.samples[0].name for family in families if family.labels_differ]:
        more = f" and {len(differing) - 1:,} more" if len(differing) > 1 else ""
        lines.append(f"Identical files have different labels ({differing[0]}{more}). Keep the better one of each.")
    return lines
