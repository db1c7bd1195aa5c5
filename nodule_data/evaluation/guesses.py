"""A model's own boxes are no truth to score it by. It finds them again, and a better model differs from them.

On a pre-labelled image, even what is missing is that model's choice, so the whole image is left out. A single accepted
suggestion becomes an ignored region, which is neither a hit, a miss nor a false alarm.
Train is scored as it is, since that is no test anyway.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.dataset.model import Box, Sample
from nodule_data.system.plurals import counted


def is_prelabelled_test(sample: Sample) -> bool:
    return sample.split != "train" and sample.prelabelled


def _is_guess(box: Box) -> bool:
    return box.made_by is not None and not box.made_by.corrected


def without_guesses(sample: Sample) -> Sample:
    """The image as it is scored."""
    if sample.split == "train" or not sample.assisted:
        return sample
    return replace(sample, boxes=tuple(replace(box, crowd=True) if _is_guess(box) else box for box in sample.boxes))


def guess_notes(samples: Sequence[Sample]) -> list[str]:
    assisted = [sample for sample in samples if sample.split != "train" and sample.assisted]
    notes = []
    if images := sum(sample.prelabelled for sample in assisted):
        notes.append(f"Left out, since a model pre-labelled them: {counted(images, 'image')}.")
    if boxes := sum(_is_guess(box) for sample in assisted if not sample.prelabelled for box in sample.boxes):
        notes.append(f"Not scored, since a model drew them: {counted(boxes, 'box')}. Only boxes drawn by hand count.")
    return notes
