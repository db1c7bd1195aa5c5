"""Training batches: windows cut from the images, with their boxes.

A batch depends only on the seed and on its position in the run, so a resumed run sees what an unbroken one would.
"""

import copy
import itertools
import math
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.model import Sample
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import PAD_VALUE
from nodule_data.runs.recipe import Recipe
from nodule_data.system.ahead import ahead
from nodule_data.train.fit.optics import blur_some, draw_light
from nodule_data.train.fit.outline_targets import OutlineTargets
from nodule_data.train.fit.pasted_defects import paste_defects
from nodule_data.train.fit.placement import Pieces, Placements, cut_pieces, draw_matrices, land_boxes, place
from nodule_data.train.fit.working_images import WorkingImages

_AIMED = 0.7  # the share of pieces that are placed on a box: most of a plate is background
_RARE_SHARE = 0.1  # of the images with boxes: those of a class that is in fewer are shown more often
_CALM_ZOOM = 0.15


class Batch(NamedTuple):
    pixels: np.ndarray  # windows x height x width x RGB, bytes
    light: np.ndarray  # windows x 2: the gain and offset that take those bytes to about 0..1
    targets: np.ndarray  # window, class, x0, y0, x1, y1, any outline; in order of window, as Ultralytics' loss assumes


class Feed:
    def __init__(
        self,
        samples: Sequence[Sample],
        card: ModelCard,
        recipe: Recipe,
        sampling: Mapping[str, float] | None = None,
        memory: int = 0,
    ) -> None:
        """`sampling` gives images, by name, a weight other than 1. `memory` is the bytes that images may take."""
        self._recipe, self._images = recipe, WorkingImages(samples, card, memory)
        self._outlines = OutlineTargets(samples, card) if card.outlines else None
        self.window = _window_size(self._images.sizes, card, recipe)
        turns_per_image = np.maximum(self._images.sizes.prod(axis=1) / self.window.prod(), 1)
        self.epoch_size = round(turns_per_image.sum())  # windows that cover every image about once
        turns_per_image *= [(sampling or {}).get(sample.name, 1.0) for sample in samples]
        turns_per_image *= _rarity_weights(self._images)
        self._last_turns = turns_per_image.cumsum() * (self.epoch_size / turns_per_image.sum())
        # Within an image, a box of a rare class is aimed at more often.
        self._aim_ends = np.cumsum(np.append(0, np.bincount(self._images.labels)[self._images.labels] ** -0.5))
        self._order = lru_cache(4)(self._shuffled)

    @property
    def box_sizes(self) -> np.ndarray:
        """Width and height of every box, in input pixels."""
        return self._images.corners[:, 1] - self._images.corners[:, 0]

    def calmed(self) -> "Feed":
        """The same images, in windows that are more like the pictures that the model will be given."""
        calm = copy.copy(self)
        calm._recipe = replace(self._recipe, mosaic=0.0, zoom=min(self._recipe.zoom, _CALM_ZOOM))
        return calm

    def batch(self, position: int, count: int) -> Batch:
        """`count` windows, starting after the run's first `position`."""
        recipe, random = self._recipe, np.random.default_rng([self._recipe.seed, 1, position])
        window = self.window[::-1] if recipe.turns and random.random() < 0.5 else self.window
        pieces = cut_pieces(count, window, recipe.mosaic, random)
        images = self._choose_images(position, count, len(pieces.windows), random)
        sizes = self._images.sizes[images]
        matrices = draw_matrices(sizes, window, recipe, random)
        placements = place(matrices, sizes, pieces.sizes, self._choose_aims(images, random), random)

        pixels = np.empty((count, window[1], window[0], 3), np.uint8)
        self._paint(pixels, images, pieces, placements)
        targets = self._targets(images, pieces, placements, random.spawn(1)[0])  # so outlines change no other draw
        if recipe.paste and not self._outlines:
            targets = paste_defects(pixels, targets, math.ceil(recipe.paste * count), random)
        blur_some(pixels, recipe, random)
        return Batch(pixels, draw_light(count, recipe, random), targets[np.argsort(targets[:, 0], kind="stable")])

    def _shuffled(self, epoch: int) -> np.ndarray:
        """The image of each window of an epoch. Each comes up as often as its size and weight say."""
        random = np.random.default_rng([self._recipe.seed, 0, epoch])
        images = np.searchsorted(self._last_turns, np.arange(self.epoch_size) + random.random(), side="right")
        return random.permutation(images.clip(max=len(self._last_turns) - 1))

    def _choose_images(self, position: int, windows: int, pieces: int, random: np.random.Generator) -> np.ndarray:
        """Each window takes the epoch's next image. The other quarters of a mosaic take any."""
        places = (divmod(place, self.epoch_size) for place in range(position, position + windows))
        in_order = [self._order(epoch)[index] for epoch, index in places]
        return np.concatenate([in_order, random.choice(self._order(position // self.epoch_size), pieces - windows)])

    def _choose_aims(self, images: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For most images the centre of one of their boxes, and NaN for the others."""
        counts = self._images.box_counts[images]
        aimed = (random.random(len(images)) < _AIMED) & (counts > 0)
        first = self._images.first_boxes[images[aimed]]
        drawn = random.uniform(self._aim_ends[first], self._aim_ends[first + counts[aimed]])
        boxes = np.searchsorted(self._aim_ends, drawn, side="right") - 1
        aims = np.full((len(images), 2), np.nan)
        aims[aimed] = self._images.corners[boxes].mean(axis=1)
        return aims

    def _paint(self, pixels: np.ndarray, images: np.ndarray, pieces: Pieces, placements: Placements) -> None:
        rows = zip(images.tolist(), *(column.tolist() for column in pieces), *placements, strict=True)
        for image, window, (x0, y0), (x1, y1), matrix, offset in rows:
            source = self._images.pixels(image)
            matrix = matrix * (self._images.sizes[image] / source.shape[1::-1])
            # OpenCV counts from a pixel's centre, boxes from its corner.
            affine = np.column_stack([matrix, offset + matrix.sum(axis=1) / 2 - 0.5])
            piece = pixels[window, y0:y1, x0:x1]
            cv2.warpAffine(source, affine, (x1 - x0, y1 - y0), piece, borderValue=(PAD_VALUE,) * 3)

    def _targets(
        self, images: np.ndarray, pieces: Pieces, placements: Placements, random: np.random.Generator
    ) -> np.ndarray:
        boxes, piece_of = self._images.boxes_of(images)
        corners, visible = land_boxes(self._images.corners[boxes], piece_of, pieces, placements)
        targets = np.column_stack([pieces.windows[piece_of], self._images.labels[boxes], corners.reshape(-1, 4)])
        targets = targets[visible].astype(np.float32)
        if self._outlines:
            outlines = self._outlines.rows(
                boxes[visible], corners[visible], piece_of[visible], pieces, placements, random
            )
            targets = np.hstack([targets, outlines])
        return targets


def _rarity_weights(images: WorkingImages) -> np.ndarray:
    """Repeat factors (Gupta et al., LVIS, 2019): each image weighs as much as its rarest class asks for."""
    owners = np.repeat(np.arange(len(images.sizes)), images.box_counts)
    weights = np.ones(len(images.sizes))
    for label in np.unique(images.labels):
        holders = np.unique(owners[images.labels == label])
        share = len(holders) / np.count_nonzero(images.box_counts)
        weights[holders] = np.maximum(weights[holders], (_RARE_SHARE / share) ** 0.5)
    return weights


def _window_size(image_sizes: np.ndarray, card: ModelCard, recipe: Recipe) -> np.ndarray:
    """The recipe's crop, but no larger than most images, in whole cells."""
    lying = np.sort(image_sizes)[:, ::-1] if recipe.turns else image_sizes
    size = np.minimum(np.percentile(lying, 90, axis=0), min(recipe.crop or card.size, card.size))
    cells = np.maximum(np.ceil(size / card.stride), 2)  # batch norm needs more than one
    return cells.astype(int) * card.stride


def batches(feed: Feed, first: int, count: int, stride: int, threads: int) -> Generator[Batch, None, None]:
    """Endless batches, `stride` windows apart. With `threads`, they are made ahead while a GPU works."""
    make, positions = partial(feed.batch, count=count), itertools.count(first, stride)
    yield from ahead(make, positions, threads) if threads else map(make, positions)
