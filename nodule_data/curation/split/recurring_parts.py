"""Notice that the same parts were photographed again and again, and find the `--group` that keeps each together.

Pixels cannot always tell: a part wears, and two new parts may look more alike than one part does a day apart. But its
defect stays in its place. So a field of the file names marks a part if the images that share it also share a defect.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from nodule_data.dataset.geometry import area, box_iou
from nodule_data.dataset.model import UNSPLIT, Box, Sample
from nodule_data.system.findings import Finding

_MAX_FIELDS, _MAX_PAIRS = 8, 500
_MIN_PARTS, _MIN_PAIRS = 3, 15
_SAME_PLACE_IOU = 0.3
# Among images of one part, the defect recurs this often, and this many times as often as among the others.
_MIN_SHARE, _MIN_LIFT = 0.4, 4


def recurring_parts(samples: Sequence[Sample], groups: Sequence[int]) -> Iterator[Finding]:
    """At most one warning. Each group counts once, since copies share their defects too."""
    photographs = {group: s for group, s in zip(groups, samples, strict=True) if s.boxes and not s.origin.transform}
    defective = sorted((s for s in photographs.values() if s.image), key=lambda sample: sample.origin.name)
    scored = ((_recurrence(_by_key(defective, pattern)), pattern) for pattern in _patterns(defective))
    share, pattern = max(scored, key=lambda pair: pair[0], default=(0, ""))
    if not share:
        return
    parts = [part for part in _by_key((s for s in samples if s.image), pattern) if len(part) > 1]
    if all(len({sample.split for sample in part}) == 1 and part[0].split != UNSPLIT for part in parts):
        return
    first, second = max(parts, key=len)[:2]
    message = (
        f"seems to show the same part as {second.name}. In all, {sum(map(len, parts)):,} images seem to show only "
        f"{len(parts):,} parts: where their names share a field, the defect is in the same place. Scores are too good "
        f'if a part is in two splits. To keep each in one, run `split` with --group "{pattern}".'
    )
    yield Finding("recurring-part", "warning", first.name, message)


def _patterns(samples: Sequence[Sample]) -> Iterator[str]:
    """A regex for each field of the file names, and one for the folder."""
    files = [sample.origin.name.rpartition("/")[2] for sample in samples]
    for mark in "_- ":
        fields = Counter(file.count(mark) for file in files).most_common(1)
        for skipped in range(min(fields[0][0] if fields else 0, _MAX_FIELDS)):
            before = f"(?:[^{mark}]*{mark}){{{skipped}}}" if skipped else ""
            yield f"^{before}([^{mark}]+){mark}"
        if fields and fields[0][0]:
            yield rf"{mark}([^{mark}]+)\.\w+$"
    yield "^(.+)/"


def _by_key(samples: Iterable[Sample], pattern: str) -> list[list[Sample]]:
    search, parts = re.compile(pattern).search, defaultdict(list)
    for sample in samples:
        name = sample.origin.name
        if match := search(name if "/" in pattern else name.rpartition("/")[2]):
            parts[match[1]].append(sample)
    return list(parts.values())


def _recurrence(parts: list[list[Sample]]) -> float:
    """How often two images of one part have their defect in one place; 0 unless that is far above chance."""
    parts = [part for part in parts if len(part) > 1]
    within = [pair for part in parts for pair in pairwise(part)]
    if len(parts) < _MIN_PARTS or len(within) < _MIN_PAIRS:
        return 0
    share = _same_place(within[:: 1 + len(within) // _MAX_PAIRS])
    if share < _MIN_SHARE:
        return 0
    rng = random.Random(0)
    across = [(rng.choice(one), rng.choice(other)) for one, other in (rng.sample(parts, 2) for _ in range(_MAX_PAIRS))]
    # A field that names the class is no part, however much each class keeps to its place.
    across = [(a, b) for a, b in across if _largest(a).label == _largest(b).label]
    return share if len(across) >= _MIN_PAIRS and share >= _MIN_LIFT * _same_place(across) else 0


def _largest(sample: Sample) -> Box:
    return max(sample.boxes, key=lambda box: area(box.xyxy))


def _same_place(pairs: Sequence[tuple[Sample, Sample]]) -> float:
    """The share of pairs in which the first image's largest defect is on the second too."""
    count = 0
    for first, second in pairs:
        largest = _largest(first)
        count += any(
            b.label == largest.label and box_iou(b.xyxy, largest.xyxy) >= _SAME_PLACE_IOU for b in second.boxes
        )
    return count / len(pairs)
