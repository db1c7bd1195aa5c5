"""A picture as the network takes it: scaled, cut into tiles and padded."""

from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.dataset.windows import snug_windows
from nodule_data.inference.card import ModelCard

Size = tuple[int, int]  # width, height
Window = tuple[float, float, float, float]  # left, top, right and bottom, as shares of a picture

PAD_VALUE = 114


class Prepared(NamedTuple):
    """An image as the network takes it."""

    inputs: list[np.ndarray]  # one for each window, padded on the right and below
    windows: np.ndarray  # corners in the scaled image
    size: Size  # of the original
    pixels: np.ndarray  # the whole scaled image
    plate: Window | None = None  # where the plate is, if its surroundings are in view too


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scale as inference does. Halving first lets every pixel count, at a tenth of the cost of a full area filter."""
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def prepare(card: ModelCard, pixels: np.ndarray, size: Size | None = None) -> Prepared:
    """Scale, cut and pad RGB bytes. `size` is the original's, if `pixels` were decoded smaller."""
    size = size or (pixels.shape[1], pixels.shape[0])
    scaled = resize(pixels, card.scaled_size(*size))
    windows = snug_windows(scaled.shape[1], scaled.shape[0], card.size, card.overlap, card.stride)
    inputs = [scaled[w.y : w.y + w.height, w.x : w.x + w.width] for w in windows]
    below, right = -windows[0].height % card.stride, -windows[0].width % card.stride
    if below or right:
        inputs = [cv2.copyMakeBorder(i, 0, below, 0, right, cv2.BORDER_CONSTANT, value=[PAD_VALUE] * 3) for i in inputs]
    if len(inputs) == 1:  # a view, so that one copy is kept
        scaled = inputs[0][: scaled.shape[0], : scaled.shape[1]]
    corners = np.array([(w.x, w.y, w.x + w.width, w.y + w.height) for w in windows], np.float32)
    return Prepared(inputs, corners, size, scaled)
