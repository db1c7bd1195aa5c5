"""Labels corrupted in ways that `suspects` does not plant for its own classifiers."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

import numpy as np
from msgspec.structs import replace

from benchmarks.label_noise import Error
from nodule_data.dataset.geometry import clip
from nodule_data.dataset.model import XYXY, Box, Dataset, Sample
from nodule_data.evaluation.suspects.lots import name_order

SHARE = 0.025  # of the boxes, as for each of the four kinds
LOT = 0.04  # of the images
OFFSET = (0.2, 0.6)  # of a shifted lot, in sides of its median box
FILLED = 0.4  # two defects are neighbours if they fill this much of the box round them

Corrupted = tuple[Dataset, list[Error]]
# A label after the change, or None if it is gone; and the true boxes that it hides, or None if it is sound.
Change = tuple[Box | None, tuple[XYXY, ...] | None]


def _changed(dataset: Dataset, kind: str, change: Callable[[Sample], Iterable[Change]]) -> Corrupted:
    samples, errors = [], []
    for sample in dataset.samples:
        boxes: list[Box] = []
        for box, originals in change(sample):
            if originals is not None:
                errors.append(Error(sample.name, kind, len(boxes) if box else -1, originals))
            if box:
                boxes.append(Box(box.label, box.xyxy, len(boxes)))
        samples.append(replace(sample, boxes=tuple(boxes)))
    return replace(dataset, samples=tuple(samples)), errors


def _lot(dataset: Dataset, rng: np.random.Generator) -> list[Sample]:
    """Images that follow one another by file name, whatever their split. Most of them have labels."""
    samples = sorted(dataset.samples, key=lambda sample: name_order(PurePosixPath(sample.name).name))
    count = max(round(LOT * len(samples)), 1)
    while True:
        lot = samples[(start := rng.integers(len(samples) - count + 1)) : start + count]
        if 2 * sum(bool(sample.boxes) for sample in lot) > count:
            return lot


def _neighbours(sample: Sample) -> list[tuple[int, int]]:
    """Pairs of one class that lie side by side, the closest first, with no box in two of them."""
    xyxy, label = np.reshape([box.xyxy for box in sample.boxes], (-1, 4)), np.array([b.label for b in sample.boxes])
    area = (xyxy[:, 2:] - xyxy[:, :2]).prod(1)
    around = (np.maximum(xyxy[:, None, 2:], xyxy[:, 2:]) - np.minimum(xyxy[:, None, :2], xyxy[:, :2])).prod(2)
    filled = (area[:, None] + area) / around
    # A box round both must not pass for the larger one alone.
    fit = np.triu((filled >= FILLED) & (np.maximum(area[:, None], area) < 0.6 * around) & (label[:, None] == label))
    pairs: list[tuple[int, int]] = []
    for first, second in np.argwhere(fit)[np.argsort(-filled[fit], kind="stable")].tolist():
        if not any({first, second} & set(pair) for pair in pairs):
            pairs.append((first, second))
    return pairs


def merge(dataset: Dataset, seed: int) -> Corrupted:
    """One box around two defects."""
    pairs = [(sample.name, *pair) for sample in dataset.samples for pair in _neighbours(sample)]
    chosen = [
        pairs[row] for row in np.random.default_rng(seed).permutation(len(pairs))[: round(SHARE * dataset.box_count)]
    ]
    others, gone = {(name, first): second for name, first, second in chosen}, {pair[::2] for pair in chosen}

    def change(sample: Sample) -> Iterable[Change]:
        for place, box in enumerate(sample.boxes):
            if (sample.name, place) in others:
                both = box.xyxy, sample.boxes[others[sample.name, place]].xyxy
                yield Box(box.label, (*np.min(both, 0)[:2].tolist(), *np.max(both, 0)[2:].tolist())), both
            elif (sample.name, place) not in gone:
                yield box, None

    return _changed(dataset, "merged", change)


def lot_offset(dataset: Dataset, seed: int) -> tuple[set[str], np.ndarray]:
    """The images that `shift_lot` changes, and by how many pixels."""
    rng = np.random.default_rng([seed, 1])
    lot, angle = _lot(dataset, rng), rng.uniform(0, 2 * np.pi)
    side = np.median([np.sqrt(np.subtract(box.xyxy[2:], box.xyxy[:2]).prod()) for s in lot for box in s.boxes])
    return {sample.name for sample in lot}, rng.uniform(*OFFSET) * side * np.array([np.cos(angle), np.sin(angle)])


def shift_lot(dataset: Dataset, seed: int) -> Corrupted:
    """Every label of one lot is off by the same amount, as when its images were cropped after labelling."""
    names, offset = lot_offset(dataset, seed)

    def change(sample: Sample) -> Iterable[Change]:
        for box in sample.boxes:
            x0, y0, x1, y1 = clip(np.add(box.xyxy, np.tile(offset, 2)).tolist(), sample.width, sample.height)
            if sample.name not in names:
                yield box, None
            else:
                yield Box(box.label, (x0, y0, x1, y1)) if min(x1 - x0, y1 - y0) >= 1 else None, (box.xyxy,)

    return _changed(dataset, "shifted_lot", change)


def _without(dataset: Dataset, names: set[str], label: str) -> Corrupted:
    def change(sample: Sample) -> Iterable[Change]:
        return ((None, (b.xyxy,)) if sample.name in names and b.label == label else (b, None) for b in sample.boxes)

    return _changed(dataset, "unlabelled_class", change)


def skip_class_in_lot(dataset: Dataset, seed: int) -> Corrupted:
    """Whoever labelled one lot left out a class."""
    rng = np.random.default_rng([seed, 2])
    lot = _lot(dataset, rng)
    return _without(dataset, {sample.name for sample in lot}, rng.choice([b.label for s in lot for b in s.boxes]))


def skip_class_at_random(dataset: Dataset, seed: int) -> Corrupted:
    """A class is left out of a tenth of its images, which have nothing else in common."""
    rng = np.random.default_rng([seed, 3])
    label = rng.choice([box.label for sample in dataset.samples for box in sample.boxes])
    return _without(dataset, {sample.name for sample in dataset.samples if rng.random() < 0.1}, label)


def cut_in_two(dataset: Dataset, seed: int) -> Corrupted:
    """One defect has two boxes, end to end. Each of them is an error."""
    rng = np.random.default_rng([seed, 4])

    def change(sample: Sample) -> Iterable[Change]:
        for box in sample.boxes:
            if rng.random() >= SHARE:
                yield box, None
                continue
            axis = np.subtract(box.xyxy[2:], box.xyxy[:2]).argmax()
            first, second = list(box.xyxy), list(box.xyxy)
            first[axis + 2] = second[axis] = first[axis] + rng.uniform(0.35, 0.65) * (first[axis + 2] - first[axis])
            yield from ((Box(box.label, tuple(half)), (box.xyxy,)) for half in (first, second))

    return _changed(dataset, "cut_in_two", change)
