"""Find the images that are the same photograph."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from nodule_data.curation.duplicates import signatures
from nodule_data.curation.duplicates.neighbours import Forest
from nodule_data.curation.duplicates.overlay import WORK_SIDE, Pose, misfit_of, square_on
from nodule_data.dataset.geometry import area
from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import map_threads

Pair = tuple[int, int]

_NEIGHBOURS, _CLOSE_LOOKS = 12, 2  # for each image: candidates to align, and the most to confirm
# A candidate aligns almost perfectly, or fairly well and either best or with this share of the usual misfit.
_SURE, _SURE_TURNED, _FAIR, _STANDS_OUT = 0.95, 0.85, 0.6, 0.55
_MIN_TEXTURE, _MIN_TURNED_TEXTURE = 0.5, 0.42  # padding a turned image leaves less of it in its thumbnail
_DEFECT_PIXELS, _MAX_SIDE = 6, 1600
_BATCH = 512


class Duplicates(NamedTuple):
    """Pairs of positions: enough to connect each family of copies, not every pair in it."""

    exact: list[Pair]
    near: list[Pair]
    unreadable: dict[int, str]


def _grey(sample: Sample, intensity: Intensity | None, short_side: int) -> np.ndarray:
    long_side = short_side * max(sample.width, sample.height) // min(sample.width, sample.height)
    return load_image(sample, intensity, long_side, grey=True)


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
        key = sample.origin.photograph, (cut.x, cut.y) if cut else (0, 0)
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
        self._angles: dict[int, list[float]] = defaultdict(list)  # at which each image has met others, blurred
        self._families = DisjointSet(range(len(samples)))
        self._pairs: list[Pair] = []
        self._pixels = lru_cache(8)(lambda index, side: _grey(samples[index], intensity, side))

    def run(self, thumbnails: np.ndarray, padded: np.ndarray) -> list[Pair]:
        sizes = np.array([(sample.width, sample.height) for sample in self._samples], float)
        self._search(thumbnails, np.ones_like(sizes), np.ones_like(padded))
        if padded.any():
            # A free turn keeps true circles, which squeezing an image to a square does not.
            if (sizes[:, 0] != sizes[:, 1]).any():
                self._search(thumbnails, signatures.inscribed_discs(sizes), padded)
            self._search(thumbnails, signatures.content_discs(thumbnails, sizes), padded)
        burnt, bright = signatures.exposure(thumbnails)
        if burnt.any():
            indices = np.flatnonzero(bright).tolist()
            thumbnails[indices] = map_threads(self._shadows, indices, "Reading bright images")
            self._search(thumbnails, np.ones_like(sizes), burnt)
        return self._pairs

    def _shadows(self, index: int) -> np.ndarray:
        return signatures.shadows(self._pixels(index, 4 * signatures.SIDE))

    def _search(self, thumbnails: np.ndarray, discs: np.ndarray, asking: np.ndarray) -> None:
        """Link each asking image to a copy. Those that found one ask again, since a family may have more."""
        coefficients = signatures.ring_coefficients(thumbnails, discs)
        forest = Forest(signatures.invariants(coefficients))
        tried: set[frozenset[int]] = set()
        while asking.any():
            roots = [self._families[index] for index in range(len(asking))]
            neighbours = forest.nearest(asking, np.array(roots), _NEIGHBOURS)
            proposals = []
            for first, second, pose in _likely(thumbnails, discs, coefficients, np.flatnonzero(asking), neighbours):
                pair = frozenset((roots[first], roots[second]))
                if pair not in tried and not self._seen_whole(first, second, pose):
                    tried.add(pair)
                    proposals.append((first, second, pose))
            asking = np.zeros_like(asking)
            misfits = map_threads(self._confirm, proposals, "Comparing likely duplicates")
            for misfit, (first, second, pose) in sorted(zip(misfits, proposals, strict=True)):
                if misfit < math.inf and self._join(first, second, pose):
                    asking[[first, second]] = True

    def _join(self, first: int, second: int, pose: Pose) -> bool:
        """A turned or shrunken copy is blurred enough to fit two look-alike plates. It joins the closer only.

        Two images that it meets at one angle lie square to each other, so they match directly if they are the same.
        """
        angles = {first: pose.turn if pose.mirrored else -pose.turn, second: pose.turn}
        if pose.quarters is not None:
            small, large = sorted(angles, key=lambda index: _side(self._samples[index]))
            needed = min(_telling_side(self._samples[large]), _side(self._samples[large]))
            angles = {small: 0} if needed > WORK_SIDE and _side(self._samples[small]) < 0.9 * needed else {}
        if any(square_on(angle - met) for index, angle in angles.items() for met in self._angles[index]):
            return False
        if not self._families.merge(first, second):
            return False
        for index, angle in angles.items():
            self._angles[index].append(angle)
        self._pairs.append((min(first, second), max(first, second)))
        return True

    def _seen_whole(self, first: int, second: int, pose: Pose) -> bool:
        """Whether the search on whole images has covered this pose already."""
        a, b = (sorted((self._samples[index].width, self._samples[index].height)) for index in (first, second))
        return pose.first_disc != (1, 1) and a == b and pose.quarters in (0, 2, 4)

    def _confirm(self, proposal: tuple[int, int, Pose]) -> float:
        first, second, pose = proposal
        side = max(_telling_side(self._samples[first]), _telling_side(self._samples[second]))
        return misfit_of(self._pixels(first, side), self._pixels(second, side), pose, side)


def _side(sample: Sample) -> float:
    return math.sqrt(sample.width * sample.height)


def _telling_side(sample: Sample) -> int:
    """The size at which the image's largest defect shows. On a plain plate, nothing else tells it from the next."""
    largest = max((area(box.xyxy) for box in sample.boxes), default=0)
    needed = _DEFECT_PIXELS * _side(sample) / math.sqrt(largest) if largest else 0
    return int(min(max(needed, WORK_SIDE), _MAX_SIDE))


def _likely(
    thumbnails: np.ndarray, discs: np.ndarray, coefficients: np.ndarray, askers: np.ndarray, neighbours: np.ndarray
) -> Iterator[tuple[int, int, Pose]]:
    """The few neighbours of each image whose rings align with its own, and whose texture then agrees."""
    for start in range(0, len(askers), _BATCH):
        own, others = askers[start : start + _BATCH], neighbours[start : start + _BATCH]
        aligned = signatures.align(coefficients[own], coefficients[others])
        scores, turns, mirrored = (values.reshape(others.shape) for values in aligned)
        scores[others < 0] = -1
        usual = np.median(scores, 1, keepdims=True)
        stands_out = (1 - scores <= _STANDS_OUT * (1 - usual)) | (scores == scores.max(1, keepdims=True))
        good = (scores >= np.where(square_on(turns), _SURE, _SURE_TURNED)) | ((scores >= _FAIR) & stands_out)
        if not good.any():
            continue
        first, second = own[good.nonzero()[0]], others[good]
        agreement = np.zeros(others.shape)
        agreement[good] = signatures.texture_agreement(
            (thumbnails[first], thumbnails[second]), (discs[first], discs[second]), turns[good], mirrored[good]
        )
        best = (-agreement).argsort(1)[:, :_CLOSE_LOOKS]
        for row, rank in np.argwhere(np.take_along_axis(agreement, best, 1) >= _MIN_TURNED_TEXTURE).tolist():
            at = row, best[row, rank]
            pose = Pose(tuple(discs[own[row]]), tuple(discs[others[at]]), float(turns[at]), bool(mirrored[at]))
            if pose.quarters is None or agreement[at] >= _MIN_TEXTURE:
                yield int(own[row]), int(others[at]), pose
