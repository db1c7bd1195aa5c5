"""The one path from pixels to detections. Validation, `predict`, `inspect` and `station` differ only in `forward`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.dataset.windows import tile_windows
from nodule_data.inference.boxes import PEER_SHARE, Detections, suppress
from nodule_data.inference.card import ModelCard
from nodule_data.inference.seams import drop_slivers, merge_tiles
from nodule_data.system.findings import NoduleError

# Bytes (batch, height, width, RGB) to floats (batch, candidates, 4 + classes): corners in input pixels, then scores.
Forward = Callable[[np.ndarray], np.ndarray]
Size = tuple[int, int]  # width, height

PAD_VALUE = 114
SCORING_CONF = 0.001  # predictions that are to be scored keep the whole precision-recall curve
# A barely trained model scores every cell a little above that. Of such noise, NMS sees only the strongest.
NOISE_CONF, NOISE_CANDIDATES = 0.02, 500


class Prepared(NamedTuple):
    """An image as the network takes it."""

    inputs: list[np.ndarray]  # one for each window, padded on the right and below
    windows: np.ndarray  # corners in the scaled image
    size: Size  # of the original


class Candidates(NamedTuple):
    """What the network saw, before NMS: enough to try other thresholds without running it again."""

    tiles: list[Detections]  # in the scaled image
    windows: np.ndarray
    size: Size


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scale as inference does. Halving first lets every pixel count, at a tenth of the cost of a full area filter."""
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def prepare(card: ModelCard, pixels: np.ndarray, size: Size | None = None) -> Prepared:
    """Scale, cut and pad RGB bytes. `size` is the original's, if `pixels` were decoded smaller."""
    size = size or (pixels.shape[1], pixels.shape[0])
    scaled = resize(pixels, card.scaled_size(*size))
    windows = tile_windows(scaled.shape[1], scaled.shape[0], card.size, card.overlap)
    inputs = [scaled[w.y : w.y + w.height, w.x : w.x + w.width] for w in windows]
    below, right = -windows[0].height % card.stride, -windows[0].width % card.stride
    if below or right:
        inputs = [cv2.copyMakeBorder(i, 0, below, 0, right, cv2.BORDER_CONSTANT, value=[PAD_VALUE] * 3) for i in inputs]
    return Prepared(inputs, np.array([(w.x, w.y, w.x + w.width, w.y + w.height) for w in windows], np.float32), size)


def select(card: ModelCard, candidates: Candidates, conf: float | None = None, iou: float | None = None) -> Detections:
    """Detections in the original's pixels, strongest first. `conf` and `iou` replace the card's thresholds."""
    thresholds = np.array(card.thresholds(conf), np.float32)
    tiled = len(candidates.tiles) > 1
    floor = float(thresholds.min()) * (PEER_SHARE if tiled else 1)  # a weak piece may complete a strong one
    iou = card.iou if iou is None else iou
    tiles = [suppress(tile, floor, iou, card.agnostic, card.vote) for tile in candidates.tiles]
    found = merge_tiles(tiles, candidates.windows, card.agnostic) if tiled else tiles[0]
    found = found.take(found.scores >= thresholds[found.labels])
    size = np.array(candidates.size * 2, np.float32)
    return found._replace(xyxy=np.minimum(found.xyxy * (size / candidates.windows[-1, [2, 3, 2, 3]]), size))


def _without_excess_noise(scores: np.ndarray) -> np.ndarray:
    count = min(int(np.count_nonzero(scores >= NOISE_CONF)) + NOISE_CANDIDATES, len(scores))
    return np.sort(np.argpartition(-scores, count - 1)[:count])


@dataclass(frozen=True)
class Detector:
    card: ModelCard
    forward: Forward
    batch: int = 1  # inputs of one shape that go through `forward` together

    def detect(self, pixels: np.ndarray, size: Size | None = None, conf: float | None = None) -> Detections:
        return next(self.detect_all([prepare(self.card, pixels, size)], conf))

    def detect_all(self, images: Iterable[Prepared], conf: float | None = None) -> Iterator[Detections]:
        """Detections for each image, in order. Neighbours of one shape share a batch."""
        lowest = min(self.card.thresholds(conf))
        for _, alike in groupby(images, key=lambda image: image.inputs[0].shape):
            while group := list(islice(alike, self.batch)):
                outputs = self._outputs([tile for image in group for tile in image.inputs])
                for image in group:
                    yield select(self.card, self._decode(image, outputs, lowest), conf)

    def candidates(self, image: Prepared, lowest: float) -> Candidates:
        """Everything that `select` needs for any confidence from `lowest` up."""
        return self._decode(image, self._outputs(image.inputs), lowest)

    def _outputs(self, inputs: list[np.ndarray]) -> Iterator[np.ndarray]:
        for start in range(0, len(inputs), self.batch):
            chunk = inputs[start : start + self.batch]
            output = self.forward(np.stack(chunk) if len(chunk) > 1 else np.ascontiguousarray(chunk[0])[None])
            if output.ndim != 3 or output.shape[2] != 4 + len(self.card.classes):
                raise NoduleError(f"The model's output {output.shape} does not fit its classes. Export it again.")
            if np.isnan(output.max()):  # otherwise nothing would pass the threshold, and the plate would be Good
                raise NoduleError("The model's output is not a number: its weights are damaged or training diverged.")
            yield from output

    def _decode(self, image: Prepared, outputs: Iterator[np.ndarray], lowest: float) -> Candidates:
        tiles = []
        floor = max(lowest * PEER_SHARE, min(lowest, SCORING_CONF))
        for index, (window, output) in enumerate(zip(image.windows, outputs, strict=False)):
            rows, labels = np.divmod(np.flatnonzero(output[:, 4:] >= floor), len(self.card.classes))
            if floor < NOISE_CONF and len(rows) > NOISE_CANDIDATES:
                kept = _without_excess_noise(output[rows, 4 + labels])
                rows, labels = rows[kept], labels[kept]
            origin, end = window[[0, 1, 0, 1]], window[[2, 3, 2, 3]]
            xyxy = np.minimum(np.maximum(output[rows, :4], 0) + origin, end)
            found = Detections(xyxy, output[rows, 4 + labels], labels)
            if not (visible := (xyxy[:, 0] < xyxy[:, 2]) & (xyxy[:, 1] < xyxy[:, 3])).all():
                found = found.take(visible)
            tiles.append(drop_slivers(found, image.windows, index) if len(image.windows) > 1 else found)
        return Candidates(tiles, image.windows, image.size)
