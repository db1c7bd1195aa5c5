"""Which new images may be an earlier one that is gone, changed too much to be recognised."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodule_data.curation.duplicates.likeness import not_ruled_out
from nodule_data.curation.split.lookalikes import hinted_pairs
from nodule_data.dataset.model import Sample

# For each lost image, about this share of unrelated images is doubted too. An edited image usually shows up in the
# round in which its original went. Older losses add up over the years, so their share falls as they do.
_SHARE, _LEAST_SHARE = 0.1, 0.01
_FEWEST_KNOWN, _MOST_KNOWN = 10, 600
_ONE_CAMERA = 0.9  # the share of the known images that have the size of another


def doubted_groups(
    just_lost: Sequence[Sample],
    lost_before: Sequence[Sample],
    samples: Sequence[Sample],
    groups: Sequence[int],
    unknown: set[int],
) -> set[int]:
    """Of the `unknown` groups, those that cannot be told from a lost image. The other groups show what is usual."""
    lost, members = [*just_lost, *lost_before], list(zip(samples, groups, strict=True))
    new = [sample for sample, group in members if group in unknown]
    known = [sample for sample, group in members if group not in unknown]
    usual = sorted({group: s.origin.signature or b"" for s, group in members if group not in unknown}.values())
    usual = [signature for signature in usual[:: 1 + len(usual) // _MOST_KNOWN] if signature]
    if not new or len(usual) < _FEWEST_KNOWN or not all(old.origin.signature for old in lost):
        return unknown
    older = min(max(1 / (1 + len(lost_before)), _LEAST_SHARE), _SHARE)
    shares = {seen: older for old in lost_before for seen in old.origin.signatures}
    shares |= {seen: _SHARE for old in just_lost for seen in old.origin.signatures}
    alike = not_ruled_out(shares, {seen for sample in new for seen in sample.origin.signatures}, usual)
    doubted = {sample.name for sample in new if not sample.origin.signature or alike & {*sample.origin.signatures}}
    doubted.update(sample.name for _, sample in hinted_pairs(lost, samples))
    doubted.update(sample.name for sample in _of_odd_size(new, known))
    return unknown & {group for sample, group in members if sample.name in doubted}


def _of_odd_size(new: Sequence[Sample], known: Sequence[Sample]) -> Iterator[Sample]:
    """Most edits change an image's size. That tells something only where the camera's images have a few sizes."""
    sizes = Counter((sample.width, sample.height) for sample in known)
    if sum(count for count in sizes.values() if count > 1) >= _ONE_CAMERA * len(known):
        yield from (sample for sample in new if (sample.width, sample.height) not in sizes)
