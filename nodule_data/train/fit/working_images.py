"""The training images and their boxes at the network's scale. As many images as fit are kept in memory."""

import math
from collections.abc import Sequence

import numpy as np

from nodule_data.dataset.model import XYXY, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import PAD_VALUE, resize


class WorkingImages:
    """Boxes are rows of `labels` and `corners`, image after image. Crowds and ignored regions are not among them."""

    def __init__(self, samples: Sequence[Sample], card: ModelCard, memory: int) -> None:
        """`memory` is the bytes that images may take. Those past it are decoded each time."""
        self._samples, self._card, self._room = samples, card, memory
        self._kept: dict[int, np.ndarray] = {}
        self.sizes = np.array([card.scaled_size(sample.width, sample.height) for sample in samples], float)

        class_ids = {name: index for index, name in enumerate(card.classes)}
        boxes = [(index, box) for index, sample in enumerate(samples) for box in sample.boxes if not box.crowd]
        owners = np.array([index for index, _ in boxes], int)
        scales = self.sizes / [(sample.width, sample.height) for sample in samples]
        self.labels = np.array([class_ids[box.label] for _, box in boxes], int)
        self.corners = np.array([box.xyxy for _, box in boxes], float).reshape(-1, 2, 2) * scales[owners, None]
        self.box_counts = np.bincount(owners, minlength=len(samples))
        self.first_boxes = self.box_counts.cumsum() - self.box_counts

    def boxes_of(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of all boxes of `images`, and for each the position in `images` that it belongs to."""
        counts = self.box_counts[images]
        positions = np.repeat(np.arange(len(images)), counts)
        within_image = np.arange(len(positions)) - (counts.cumsum() - counts)[positions]
        return self.first_boxes[images][positions] + within_image, positions

    def pixels(self, index: int) -> np.ndarray:
        """No larger than its size in `sizes`. Enlarging is left to the warp, so that an image is blurred only once."""
        if (pixels := self._kept.get(index)) is None:
            sample = self._samples[index]
            size = self._card.scaled_size(sample.width, sample.height)
            pixels = load_image(sample, self._card.intensity, max(size))
            if pixels.shape[1] > size[0]:
                pixels = resize(pixels, size)
            pixels = _without_ignored_regions(pixels, sample)
            if pixels.nbytes <= self._room:
                self._room -= pixels.nbytes
                self._kept[index] = pixels
        return pixels


def _without_ignored_regions(pixels: np.ndarray, sample: Sample) -> np.ndarray:
    """Crowds and ignored regions become padding, so that no model's loss takes their defects for background."""
    if not any(box.crowd for box in sample.boxes):
        return pixels
    scale_x, scale_y = pixels.shape[1] / sample.width, pixels.shape[0] / sample.height

    def region(xyxy: XYXY) -> tuple[slice, slice]:
        x0, y0, x1, y1 = (max(value, 0) for value in xyxy)
        return slice(int(y0 * scale_y), math.ceil(y1 * scale_y)), slice(int(x0 * scale_x), math.ceil(x1 * scale_x))

    shown = pixels.copy()
    for box in sample.boxes:
        if box.crowd:
            shown[region(box.xyxy)] = PAD_VALUE
    for box in sample.boxes:
        if not box.crowd:  # a defect that is labelled inside such a region is still learned
            shown[region(box.xyxy)] = pixels[region(box.xyxy)]
    return shown
