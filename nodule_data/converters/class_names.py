"""One class list from the labels as people typed them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodule_data.dataset.model import IGNORED, Box, Sample
from nodule_data.system.findings import Finding

_CONTROLS = dict.fromkeys((*range(32), *range(0xD800, 0xE000)), " ")  # and halves of characters


def tidy(label: str) -> str:
    """Without outer blanks, and with a blank for each control character, which XML and name lists cannot hold."""
    return label.translate(_CONTROLS).strip()


def fold(label: str) -> str:
    """Labels that fold to the same text are one class."""
    return tidy(unicodedata.normalize("NFC", label)).casefold()


def spellings(counts: Counter[str], fixed: Sequence[str], rename: dict[str, str]) -> dict[str, str]:
    """Each label's class: renamed, then spelt as in `fixed`, else in the commonest way."""
    folded_rename = {fold(old): new for old, new in rename.items()}
    renamed = {label: rename.get(label) or folded_rename.get(fold(label), label) for label in counts}
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        votes[fold(renamed[label])][tidy(renamed[label])] += count
    chosen = {
        key: min(tally, key=lambda name: (name not in rename.values(), -tally[name], name))
        for key, tally in votes.items()
    }
    chosen |= {fold(name): name for name in reversed(fixed)}
    return {label: tidy(new) if tidy(new) in fixed else chosen[fold(new)] for label, new in renamed.items()}


def _relabelled(box: Box, label: str) -> Box:
    return replace(box, label=label, crowd=box.crowd or label == IGNORED)


def unify(
    samples: list[Sample], declared: Iterable[str], fixed: Sequence[str], rename: dict[str, str]
) -> tuple[list[Sample], tuple[str, ...], dict[str, str], list[Finding]]:
    """The samples relabelled, the classes, each label's class, and what was merged.

    Classes come in the order of `fixed`, then as the source declares them, then by name: never by file order.
    """
    declared = list(declared)
    counts = Counter(dict.fromkeys(declared, 0))
    counts.update(box.label for sample in samples for box in sample.boxes)
    mapping = spellings(counts, fixed, rename)
    classes = tuple(dict.fromkeys([*fixed, *(mapping[name] for name in declared), *sorted(mapping.values())]))
    classes = tuple(name for name in classes if name != IGNORED)
    changed = {label for label, name in mapping.items() if label != name or name == IGNORED}
    findings = []
    first_seen: dict[str, str] = {}
    for i, sample in enumerate(samples if changed else ()):
        if labels := changed.intersection(box.label for box in sample.boxes):
            first_seen |= {label: sample.name for label in sorted(labels) if label not in first_seen}
            samples[i] = replace(sample, boxes=tuple(_relabelled(box, mapping[box.label]) for box in sample.boxes))
    for label, file in first_seen.items():
        if fold(label) == fold(mapping[label]) and label not in (*rename, IGNORED):
            message = f"{counts[label]} of {label!r} read as {mapping[label]!r}. To keep both, list them in --classes."
            findings.append(Finding("label-spelling", "warning", file, message))
    known = set(map(fold, counts))
    for old in rename:
        if fold(old) not in known:
            message = f"no class is named {old!r}. The classes are: {', '.join(classes)}."
            findings.append(Finding("unknown-rename", "warning", "--rename", message))
    return samples, classes, mapping, findings
