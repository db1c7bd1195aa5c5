"""Training batches: windows cut from images that are kept in memory at working size.

A batch depends only on the seed and on its position in the run, so a resumed run sees what an unbroken one would.
"""

import itertools
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.inference.card import ModelCard
from nodule_data.inference.detector import PAD_VALUE, resize
from nodule_data.system.ahead import ahead
from nodule_data.train.recipe import Recipe

_AIMED = 0.7  # the share of crops that are placed on a box: most of a plate is background
_SHIFT = 0.1  # of a window: how far an image may slide past its edge
_STRETCH = 0.5  # of the zoom: how far width and height may differ in it
_VISIBLE_SHARE, _VISIBLE_PIXELS = 0.4, 32  # a cut box needs one of these along each axis


class Batch(NamedTuple):
    pixels: np.ndarray  # windows x height x width x RGB, bytes
    light: np.ndarray  # windows x 2: the gain and offset that take those bytes to about 0..1
    targets: np.ndarray  # window, class, x0, y0, x1, y1; in order of window, as Ultralytics' loss assumes


class Feed:
    def __init__(
        self,
        samples: Sequence[Sample],
        card: ModelCard,
        recipe: Recipe,
        sampling: Mapping[str, float] | None = None,
        memory: int = 0,
    ) -> None:
        """`memory` is the bytes that images may take. Those past it are decoded each time."""
        self._samples, self._card, self._recipe, self._room = samples, card, recipe, memory
        self._kept: dict[int, np.ndarray] = {}
        self._sizes = np.array([card.scaled_size(s.width, s.height) for s in samples], float)
        ids = {name: index for index, name in enumerate(card.classes)}
        rows = [(i, ids[b.label], *b.xyxy) for i, s in enumerate(samples) for b in s.boxes if not b.crowd]
        table = np.array(rows, float).reshape(-1, 6)
        owners, self._labels = table[:, 0].astype(int), table[:, 1]
        scales = self._sizes / [(s.width, s.height) for s in samples]
        self._corners = table[:, 2:].reshape(-1, 2, 2) * scales[owners, None]
        self._counts = np.bincount(owners, minlength=len(samples))
        self._firsts = self._counts.cumsum() - self._counts

        usual = np.percentile(np.sort(self._sizes)[:, ::-1] if recipe.turns else self._sizes, 90, axis=0)
        self.window = (
            np.ceil(np.minimum(usual, min(recipe.crop or card.size, card.size)) / card.stride) * card.stride
        ).astype(int)
        self.window = np.maximum(self.window, 2 * card.stride)  # batch norm needs more than one cell
        shares = np.maximum(self._sizes.prod(1) / self.window.prod(), 1)
        self.epoch_size = round(shares.sum())  # windows that cover every image about once
        shares *= [(sampling or {}).get(s.name, 1.0) for s in samples]
        self._ends = shares.cumsum() * (self.epoch_size / shares.sum())
        self._order = lru_cache(4)(self._shuffled)

    @property
    def box_sizes(self) -> np.ndarray:
        """Width and height of every box, in input pixels."""
        return self._corners[:, 1] - self._corners[:, 0]

    def batch(self, position: int, count: int) -> Batch:
        """`count` windows, starting after the run's first `position`."""
        recipe, random = self._recipe, np.random.default_rng([self._recipe.seed, 1, position])
        window = self.window[::-1] if recipe.turns and random.random() < 0.5 else self.window
        places = (divmod(place, self.epoch_size) for place in range(position, position + count))
        images = np.array([self._order(epoch)[index] for epoch, index in places])
        owners, starts, ends = self._pieces(count, window, random)
        images = np.concatenate([images, random.choice(self._order(position // self.epoch_size), len(owners) - count)])
        linear, offsets = self._place(images, ends - starts, window, random)

        pixels = np.empty((count, window[1], window[0], 3), np.uint8)
        for image, owner, (x0, y0), (x1, y1), matrix, offset in zip(
            images.tolist(), owners.tolist(), starts.tolist(), ends.tolist(), linear, offsets, strict=True
        ):
            source = self._pixels(image)
            matrix = matrix * (self._sizes[image] / source.shape[1::-1])
            # OpenCV counts from a pixel's centre, boxes from its corner.
            affine = np.column_stack([matrix, offset + matrix.sum(1) / 2 - 0.5])
            target = pixels[owner, y0:y1, x0:x1]
            cv2.warpAffine(source, affine, (x1 - x0, y1 - y0), target, borderValue=(PAD_VALUE,) * 3)

        counts = self._counts[images]
        piece = np.repeat(np.arange(len(images)), counts)
        boxes = np.arange(len(piece)) + np.repeat(self._firsts[images] + counts - counts.cumsum(), counts)
        whole = np.sort(self._corners[boxes] @ linear[piece].transpose(0, 2, 1), 1) + (offsets + starts)[piece, None]
        cut = whole.clip(starts[piece, None], ends[piece, None])
        needed = np.minimum((whole[:, 1] - whole[:, 0]) * _VISIBLE_SHARE, _VISIBLE_PIXELS)
        targets = np.column_stack([owners[piece], self._labels[boxes], cut.reshape(-1, 4)])
        targets = targets[(cut[:, 1] - cut[:, 0] > needed).all(1)]
        targets = targets[np.argsort(targets[:, 0], kind="stable")]

        gain, lift = np.exp(random.uniform(-1, 1, count) * recipe.light), random.uniform(-1, 1, count) * recipe.light
        light = np.column_stack([gain / 255, (1 - gain) / 2 + lift / 3])
        return Batch(pixels, light.astype(np.float32), targets.astype(np.float32))

    def _shuffled(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._recipe.seed, 0, epoch])
        images = np.searchsorted(self._ends, np.arange(self.epoch_size) + random.random(), side="right")
        return random.permutation(images.clip(max=len(self._ends) - 1))

    def _pieces(self, count: int, window: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The rectangles that each hold one image: a whole window, or a quarter of a mosaic."""
        mosaics = np.flatnonzero(random.random(count) < self._recipe.mosaic)
        middle = (random.uniform(0.3, 0.7, (len(mosaics), 2)) * window).astype(int)
        starts, ends = [np.zeros((count, 2), int)], [np.tile(window, (count, 1))]
        ends[0][mosaics] = middle
        for far in ((True, False), (False, True), (True, True)):
            starts.append(np.where(far, middle, 0))
            ends.append(np.where(far, window, middle))
        return np.concatenate([np.arange(count), *[mosaics] * 3]), np.concatenate(starts), np.concatenate(ends)

    def _place(
        self, images: np.ndarray, room: np.ndarray, window: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The zoom, flip and turn of each image as a matrix, and the offset that puts it in its rectangle."""
        recipe, count, sizes = self._recipe, len(images), self._sizes[images]
        spread = random.uniform(-1, 1, (count, 1)) + random.uniform(-0.5, 0.5, (count, 2)) * _STRETCH
        zoom = (1 + recipe.zoom) ** spread * np.where(random.random((count, 2)) < recipe.flips / 2, -1, 1)
        linear = zoom[:, :, None] * np.eye(2)
        if recipe.turns:
            across = (sizes[:, 0] > sizes[:, 1]) != (window[0] > window[1])
            turned = random.random(count) < 0.5 if window[0] == window[1] else across
            linear[turned] = linear[turned, ::-1]
        reach = np.einsum("nij,nj->ni", linear, sizes)
        spare = room - abs(reach)
        corner = random.uniform(np.minimum(spare, 0) - _SHIFT * room, np.maximum(spare, 0) + _SHIFT * room)
        aimed = np.flatnonzero((random.random(count) < _AIMED) & (self._counts[images] > 0))
        boxes = self._firsts[images[aimed]] + random.integers(self._counts[images[aimed]])
        centre = np.einsum("nij,nj->ni", linear[aimed], self._corners[boxes].mean(1)) - np.minimum(reach[aimed], 0)
        onto = (random.uniform(0.1, 0.9, (len(aimed), 2)) * room[aimed] - centre).clip(spare[aimed], 0)
        corner[aimed] = np.where(spare[aimed] < -room[aimed] / 4, onto, corner[aimed])
        return linear, corner - np.minimum(reach, 0)

    def _pixels(self, index: int) -> np.ndarray:
        if (pixels := self._kept.get(index)) is None:
            size = self._card.scaled_size(self._samples[index].width, self._samples[index].height)
            pixels = load_image(self._samples[index], self._card.intensity, max(size))
            if pixels.shape[1] > size[0]:  # enlarging is left to the warp, so that it blurs once
                pixels = resize(pixels, size)
            if pixels.nbytes <= self._room:
                self._room -= pixels.nbytes
                self._kept[index] = pixels
        return pixels


def batches(feed: Feed, first: int, count: int, stride: int, threads: int) -> Generator[Batch, None, None]:
    """Endless batches, `stride` windows apart. With `threads`, they are made ahead while a GPU works."""
    make, positions = partial(feed.batch, count=count), itertools.count(first, stride)
    yield from ahead(make, positions, threads) if threads else map(make, positions)
