"""Recognise the images and classes of an earlier split."""

from collections import Counter

from msgspec.structs import replace

from nodule_data.converters.read import read_dataset
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath


def read_earlier(keep: Dataset | StrPath | None) -> Dataset | None:
    if keep is None or isinstance(keep, Dataset):
        return keep
    earlier = Run.open(keep).dataset if is_run(keep) else read_dataset(keep, ReadOptions(need_images=False))
    if set(earlier.splits) == {UNSPLIT}:
        raise NoduleError(f"{keep}: has no splits to keep. Give --keep the output of an earlier split, or a run.")
    return earlier


def carry_classes(dataset: Dataset, earlier: Dataset | None) -> Dataset:
    """Earlier classes keep their ids, even if no box has them now; new ones follow."""
    return replace(dataset, classes=tuple(dict.fromkeys(earlier.classes + dataset.classes))) if earlier else dataset


def match_earlier(dataset: Dataset, earlier: Dataset | None) -> tuple[list[Sample | None], list[Sample]]:
    """For each image, its earlier self or None; and the earlier images that none matched.

    An image is known by its source folder and name, else by the name alone (the folder was moved or copied).
    """
    matches: list[Sample | None] = [None] * len(dataset.samples)
    if earlier is None:
        return matches, []
    places = [sample.origin.photograph for sample in dataset.samples]
    # Flips and tiles follow their original, so the first of each origin stands for it.
    left = {sample.origin.photograph: sample for sample in reversed(earlier.samples)}
    found = {place: left.pop(place) for place in set(places) & left.keys()}
    new = set(places) - found.keys()
    old_names, new_names = Counter(name for _, name in left), Counter(name for _, name in new)
    moved = {name: (root, name) for root, name in new if old_names[name] == new_names[name] == 1}
    for old_place in [place for place in left if place[1] in moved]:
        found[moved[old_place[1]]] = left.pop(old_place)
    return [found.get(place) for place in places], list(left.values())
