"""What a run learned from, small enough for an exported file to carry: eight bytes for each image."""

import hashlib

from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.runs.lineage import learned_samples
from nodule_data.runs.run import Run

_BYTES = 8


def _marks(sample: Sample) -> set[bytes]:
    return {hashlib.blake2b(digest.encode(), digest_size=_BYTES).digest() for digest in sample.contents}


def learned_marks(run: Run) -> bytes:
    return b"".join(sorted({mark for sample in learned_samples(run) for mark in _marks(sample)}))


def marked_images(marks: bytes, dataset: Dataset) -> set[str]:
    """The names of the images in `dataset` that are among `marks`, as `lineage.learned_images` gives them for a run."""
    known = {marks[start : start + _BYTES] for start in range(0, len(marks), _BYTES)}
    return {sample.name for sample in identify(dataset.samples if known else ()) if _marks(sample) & known}
