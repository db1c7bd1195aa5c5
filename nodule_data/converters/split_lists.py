"""Splits that a source gives as lists of images."""

from collections.abc import Iterable

from nodule_data.dataset.model import SPLIT_ORDER, UNSPLIT
from nodule_data.system.findings import Finding


def settle(splits: Iterable[str], name: str, findings: list[Finding]) -> str:
    """The one split of an image. Listed in several, it stays out of training, and that is reported."""
    named = sorted(
        set(splits) - {UNSPLIT}, key=lambda split: (split in SPLIT_ORDER and SPLIT_ORDER.index(split), split)
    )
    if len(named) > 1:
        findings.append(
            Finding("leakage", "warning", name, f"is listed in {' and '.join(named)}: kept in {named[-1]}.")
        )
    return named[-1] if named else UNSPLIT
