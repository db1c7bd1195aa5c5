"""What the scorers learn from: the measures of sound and spoiled copies of a picture."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import resize
from nodule_data.inference.picture.measures import CELL, describe, measure_cells
from nodule_data.inference.picture_reference import CAUSES
from nodule_data.train.picture.faults import FAULTS, Random, everyday, sensed, with_patch

_SOUND, _PATCHED = 3, 2  # copies of a picture, beside one for each fault
_CELLS = 100  # kept of each copy
_COVERED = 0.6  # a cell with less of a patch on it is no clear example of either kind


class Examples(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray  # 0 is sound


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


class Picture:
    """A sample, at the lesser of its own size and the network's. Noise that is added there is scaled as a camera's."""

    def __init__(self, card: ModelCard, sample: Sample) -> None:
        size = card.scaled_size(sample.width, sample.height)
        pixels = load_image(sample, card.intensity, max(size))
        self.pixels = resize(pixels, min(size, (sample.width, sample.height)))
        self._zoom = size[0] / self.pixels.shape[1]

    def measure(self, copy: np.ndarray | None = None) -> np.ndarray:
        copy = self.pixels if copy is None else copy
        return measure_cells(resize(copy, (round(copy.shape[1] * self._zoom), round(copy.shape[0] * self._zoom))))

    def examples(self, random: Random) -> tuple[Examples, Examples]:
        """Of whole pictures, and of cells."""
        days = [self.pixels, *(everyday(self.pixels, random) for _ in range(_SOUND - 1))]
        spoiled = (FAULTS[cause](days[random.integers(_SOUND)], random) for cause in CAUSES)  # one at a time
        described = [describe(self.measure(sensed(copy, random))) for copy in chain(days, spoiled)]
        wholes, by_cell = zip(*described, strict=True)
        pictures = Examples(np.array(wholes), np.array([0] * _SOUND + [*range(1, len(CAUSES) + 1)]))
        cells = [_some(np.concatenate(grid), 0, random) for grid in by_cell[:_SOUND]]
        cells += [_some(self._patched_cells(day, random), 1, random) for day in days[:_PATCHED]]
        return pictures, joined(cells)

    def _patched_cells(self, pixels: np.ndarray, random: Random) -> np.ndarray:
        patched, cover = with_patch(pixels, random)
        cells = self.measure(sensed(patched, random))
        rows, columns, _ = cells.shape
        height, width = (round(count * CELL / self._zoom) for count in (rows, columns))
        covered = cv2.resize(cover[:height:4, :width:4], (columns, rows), interpolation=cv2.INTER_AREA)
        return describe(cells)[1][covered > _COVERED]


def _some(inputs: np.ndarray, label: int, random: Random) -> Examples:
    kept = random.permutation(inputs)[:_CELLS]
    return Examples(kept, np.full(len(kept), label, np.int64))
