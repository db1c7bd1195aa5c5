"""Find the images that are the same photograph."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.curation.duplicates import signatures
from nodule_data.curation.duplicates.confirming import WORK_SIDE, Pose, same_picture
from nodule_data.curation.duplicates.neighbours import Forest
from nodule_data.curation.duplicates.unions import Unions
from nodule_data.dataset.findings import NoduleError
from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.dataset.parallel import map_threads
from nodule_data.dataset.pixels import load_image

Pair = tuple[int, int]

_NEIGHBOURS, _CLOSE_LOOKS = 12, 2  # for each image: candidates to align, and the most to confirm
# A candidate aligns almost perfectly, or fairly well and with at most this share of its neighbours' usual misfit.
_SURE, _FAIR, _STANDS_OUT = 0.97, 0.6, 0.45
_BATCH = 1024


class Duplicates(NamedTuple):
    """Pairs of positions: enough to connect each family of copies, not every pair in it."""

    exact: list[Pair]
    near: list[Pair]
    unreadable: dict[int, str]


def _grey(sample: Sample, intensity: Intensity | None, short_side: int) -> np.ndarray:
    long_side = short_side * max(sample.width, sample.height) // min(sample.width, sample.height)
    return cv2.cvtColor(load_image(sample, intensity, long_side), cv2.COLOR_RGB2GRAY)


def find_duplicates(samples: Sequence[Sample], intensity: Intensity | None = None) -> Duplicates:
    """Decode every image once, small, and look closely only at likely pairs."""
    thumbnails = np.zeros((len(samples), signatures.SIDE, signatures.SIDE), np.uint8)
    padded = np.zeros(len(samples), bool)
    unreadable: dict[int, str] = {}

    def look(index: int) -> None:
        try:
            grey = _grey(samples[index], intensity, 2 * signatures.SIDE)
        except NoduleError as error:
            unreadable[index] = str(error)
        else:
            thumbnails[index], padded[index] = signatures.thumbnail(grey), signatures.has_black_corners(grey)

    map_threads(look, range(len(samples)), "Reading images")
    compared = [index for index in _worth_comparing(samples) if index not in unreadable]
    exact = list(_exact_pairs(samples, thumbnails, compared))
    kept = sorted(set(compared) - {copy for _, copy in exact})
    for position, index in enumerate(kept):  # in place, since the thumbnails are most of the memory
        thumbnails[position] = thumbnails[index]
    search = _NearSearch([samples[index] for index in kept], intensity)
    near = search.run(thumbnails[: len(kept)], padded[kept]) if len(kept) > 1 else []
    return Duplicates(exact, [(kept[first], kept[second]) for first, second in near], unreadable)


def _worth_comparing(samples: Sequence[Sample]) -> Iterator[int]:
    """Skip our own flips, whose origin is known, and tiles of bare background, which every plate has."""
    seen = set()
    for index, sample in enumerate(samples):
        cut = sample.origin.transform
        key = sample.origin.root, sample.origin.name, (cut.x, cut.y) if cut else (0, 0)
        if key not in seen and (cut is None or sample.boxes):
            seen.add(key)
            yield index


def _exact_pairs(samples: Sequence[Sample], thumbnails: np.ndarray, indices: list[int]) -> Iterator[Pair]:
    alike = defaultdict(list)
    for index in indices:
        alike[hash(thumbnails[index].tobytes())].append(index)
    suspects = [index for members in alike.values() if len(members) > 1 for index in members]

    def digest(index: int) -> object:
        sample = samples[index]
        return hashlib.sha256(image_bytes(sample.image, sample.embedded)).digest(), sample.transform

    firsts: dict[object, int] = {}
    for index, key in zip(suspects, map_threads(digest, suspects, "Comparing files"), strict=True):
        if (first := firsts.setdefault(key, index)) != index:
            yield first, index


class _NearSearch:
    def __init__(self, samples: list[Sample], intensity: Intensity | None) -> None:
        self._samples = samples
        self._unions = Unions(len(samples))
        self._pairs: list[Pair] = []
        self._pixels = lru_cache(8)(lambda index: _grey(samples[index], intensity, WORK_SIDE))

    def run(self, thumbnails: np.ndarray, padded: np.ndarray) -> list[Pair]:
        sizes = np.array([(sample.width, sample.height) for sample in self._samples], float)
        self._search(thumbnails, np.ones_like(sizes), np.ones_like(padded))
        if padded.any():
            # A free turn keeps true circles, which squeezing an image to a square does not.
            if (sizes[:, 0] != sizes[:, 1]).any():
                self._search(thumbnails, signatures.inscribed_discs(sizes), padded)
            self._search(thumbnails, signatures.content_discs(thumbnails, sizes), padded)
        return self._pairs

    def _search(self, thumbnails: np.ndarray, discs: np.ndarray, asking: np.ndarray) -> None:
        """Link each asking image to a copy. Those that found one ask again, since a family may have more."""
        coefficients = signatures.ring_coefficients(thumbnails, discs)
        forest = Forest(signatures.invariants(coefficients))
        tried: set[frozenset[int]] = set()
        while asking.any():
            roots = self._unions.roots()
            neighbours = forest.nearest(asking, np.array(roots), _NEIGHBOURS)
            proposals = []
            for first, second, turn, mirrored in _likely(coefficients, np.flatnonzero(asking), neighbours):
                pose = Pose(tuple(discs[first]), tuple(discs[second]), turn, mirrored)
                pair = frozenset((roots[first], roots[second]))
                if pair not in tried and not self._seen_whole(first, second, pose):
                    tried.add(pair)
                    proposals.append((first, second, pose))
            asking = np.zeros_like(asking)
            verdicts = map_threads(self._confirm, proposals, "Comparing likely duplicates")
            for (first, second, _), same in zip(proposals, verdicts, strict=True):
                if same and self._unions.join(first, second):
                    self._pairs.append((min(first, second), max(first, second)))
                    asking[[first, second]] = True

    def _seen_whole(self, first: int, second: int, pose: Pose) -> bool:
        """Whether the search on whole images has covered this pose already."""
        a, b = (sorted((self._samples[index].width, self._samples[index].height)) for index in (first, second))
        return pose.first_disc != (1, 1) and a == b and pose.quarters in (0, 2, 4)

    def _confirm(self, proposal: tuple[int, int, Pose]) -> bool:
        first, second, pose = proposal
        return same_picture(self._pixels(first), self._pixels(second), pose)


def _likely(
    coefficients: np.ndarray, askers: np.ndarray, neighbours: np.ndarray
) -> Iterator[tuple[int, int, float, bool]]:
    """The few neighbours of each image that align well with it, with the turn and mirroring that do it."""
    for start in range(0, len(askers), _BATCH):
        own, others = askers[start : start + _BATCH], neighbours[start : start + _BATCH]
        aligned = signatures.align(coefficients[np.repeat(own, others.shape[1])], coefficients[others.ravel()])
        scores, turns, mirrored = (values.reshape(others.shape) for values in aligned)
        scores[others < 0] = -1
        usual = np.median(scores, 1, keepdims=True)
        good = (scores >= _SURE) | ((scores >= _FAIR) & (1 - scores <= _STANDS_OUT * (1 - usual)))
        good &= scores >= np.sort(scores, 1)[:, -min(_CLOSE_LOOKS, others.shape[1]), None]
        for row, column in np.argwhere(good).tolist():
            yield int(own[row]), int(others[row, column]), float(turns[row, column]), bool(mirrored[row, column])
