"""Which unlabelled images a run also learns from. Imports no torch.

With a few dense plates labelled, the model's own boxes on other plates teach it their sizes and light. With more
labels, or with few defects on a plate, that is not shown to help, and is not done.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.curation.split.earlier import stand_ins
from nodule_data.curation.split.groups import find_groups
from nodule_data.dataset.identity import identify, with_signatures
from nodule_data.dataset.model import UNSPLIT, Dataset, Placed, Sample

FEW_IMAGES = 10
_DENSE = 8  # boxes on a labelled image
_LEAST, _MOST = 8, 80


def can_use_practice(dataset: Dataset) -> bool:
    train = dataset.subset("train")
    photographs = {sample.origin.photograph for sample in train.samples}
    return len(photographs) <= FEW_IMAGES and train.box_count >= _DENSE * len(train.samples)


def practice_images(dataset: Dataset, unlabelled: Sequence[Sample]) -> list[Sample]:
    """None is related to an image that is or was held out.

    What is learned can never be held out, so half of the images are left for that: those with the lower digests.
    """
    free = identify([sample for sample in unlabelled if sample.split in (UNSPLIT, "train")])
    free = tuple(sorted(free, key=lambda sample: sample.digest or ""))
    chosen = free[len(free) // 2 :][-_MOST:]
    if len(chosen) < _LEAST:
        return []
    held = [sample for sample in (*dataset.samples, *unlabelled) if sample.split not in (UNSPLIT, "train")]
    held += stand_ins([entry.sample for entry in dataset.history if entry.sample.split != "train"])
    grouping = find_groups([*chosen, *held], dataset.recipe.get("split", {}).get("group"), dataset.intensity)
    related = set(grouping.groups[len(chosen) :])
    return [
        replace(sample, split="train")
        for index, sample in enumerate(with_signatures(chosen, grouping.signatures))
        if grouping.groups[index] not in related and index not in grouping.unreadable
    ]


def with_practice(dataset: Dataset, images: Sequence[Sample]) -> Dataset:
    """They are no part of the data, but its history knows them as learned."""
    digests = {sample.digest for sample in images}
    others = (entry for entry in dataset.history if entry.sample.labelled or entry.sample.digest not in digests)
    return replace(dataset, history=(*others, *(Placed(sample, learned=True) for sample in images)))
