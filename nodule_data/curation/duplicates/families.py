"""The families of copies found so far. Searches propose pairs, and a close look decides."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import cv2
import numpy as np

from nodule_data.curation.duplicates.disjoint_sets import DisjointSets
from nodule_data.curation.duplicates.overlay import WORK_SIDE, Photo, misfit_of
from nodule_data.curation.duplicates.pose import Pose, Proposal, square_on
from nodule_data.curation.duplicates.survey import load_grey, side_of
from nodule_data.dataset.geometry import area
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.system.parallel import map_threads

Pair = tuple[int, int]
Match = tuple[int, int, str]  # with a `Pose.relation`

_DEFECT_PIXELS, _MAX_SIDE = 6, 1600
_KEPT_PHOTOS = 600  # of 100 KB at most. An image with look-alikes is compared several times
_SAME_POSE = 0.025  # a close look finds its own way from poses that differ by less


class Families:
    def __init__(self, samples: Sequence[Sample], intensity: Intensity | None) -> None:
        self.samples, self.intensity = samples, intensity
        self.matches: list[Match] = []
        self._sets = DisjointSets()
        self._angles: dict[int, list[float]] = defaultdict(list)  # at which each image has met others, blurred
        self._tried: dict[Pair, list[np.ndarray]] = defaultdict(list)  # the warps, from the lower to the higher
        self._photo = lru_cache(_KEPT_PHOTOS)(lambda index: _photo(samples[index], intensity, WORK_SIDE))

    def numbers(self) -> np.ndarray:
        """For each image, a number that only its family has."""
        return np.array([self._sets[index] for index in range(len(self.samples))], np.int32)

    def consider(self, proposals: Iterable[Proposal]) -> np.ndarray:
        """Join the pairs that are one photograph, best first. Returns which images have joined another."""
        joined = np.zeros(len(self.samples), bool)
        fresh: dict[frozenset[int], Proposal] = {}  # one for each two families
        for first, second, pose in proposals:
            both = frozenset((self._sets[first], self._sets[second]))
            if both not in fresh and self._first_try(first, second, pose):
                fresh[both] = first, second, pose
        waiting = list(fresh.values())
        while waiting:
            wave, waiting = self._next_wave(waiting)
            misfits = map_threads(self._confirm, wave, "Comparing likely duplicates")
            for misfit, (first, second, pose) in sorted(zip(misfits, wave, strict=True)):
                if misfit < math.inf and self._join(first, second, pose):
                    joined[[first, second]] = True
        return joined

    def _next_wave(self, proposals: list[Proposal]) -> tuple[list[Proposal], list[Proposal]]:
        """The proposals to look at now, and those that can wait since these may make them needless."""
        now: list[Proposal] = []
        later: list[Proposal] = []
        hoped = DisjointSets()
        for proposal in proposals:
            first, second = self._sets[proposal[0]], self._sets[proposal[1]]
            if first == second:
                continue
            (now if hoped.merge(first, second) else later).append(proposal)
        return now, later

    def _first_try(self, first: int, second: int, pose: Pose) -> bool:
        warp = pose.warp() if first < second else np.linalg.inv(pose.warp())
        tried = self._tried[min(first, second), max(first, second)]
        if any(np.abs(warp - earlier).max() < _SAME_POSE for earlier in tried):
            return False
        tried.append(warp)
        return True

    def _join(self, first: int, second: int, pose: Pose) -> bool:
        """A turned or shrunken copy is blurred enough to fit two look-alike plates. It joins the closer only.

        Two images that it meets at one angle lie square to each other, so they match directly if they are the same.
        """
        angles = {first: pose.turn if pose.mirrored else -pose.turn, second: pose.turn}
        if pose.quarters is not None:
            small, large = sorted(angles, key=lambda index: side_of(self.samples[index]))
            needed = min(_telling_side(self.samples[large]), side_of(self.samples[large]))
            angles = {small: 0} if needed > WORK_SIDE and side_of(self.samples[small]) < 0.9 * needed else {}
        if any(square_on(angle - met) for index, angle in angles.items() for met in self._angles[index]):
            return False
        if not self._sets.merge(first, second):
            return False
        for index, angle in angles.items():
            self._angles[index].append(angle)
        self.matches.append((min(first, second), max(first, second), pose.relation))
        return True

    def _confirm(self, proposal: Proposal) -> float:
        first, second, pose = proposal
        a, b = self.samples[first], self.samples[second]

        def photos(side: int) -> tuple[Photo, Photo]:
            if side == WORK_SIDE:
                return self._photo(first), self._photo(second)
            return _photo(a, self.intensity, side), _photo(b, self.intensity, side)

        return misfit_of(photos, pose, max(_telling_side(a), _telling_side(b)))


def _photo(sample: Sample, intensity: Intensity | None, side: int) -> Photo:
    corners = np.reshape([box.xyxy for box in sample.boxes], (-1, 2, 2))
    short_side = round(side * min(sample.width, sample.height) / side_of(sample))
    grey = load_grey(sample, intensity, short_side)
    if (scale := side / math.sqrt(grey.size)) < 1:
        grey = cv2.resize(
            grey, [max(round(length * scale), 1) for length in grey.shape[::-1]], interpolation=cv2.INTER_AREA
        )
    return Photo(grey, corners / (sample.width, sample.height) - 0.5)


def _telling_side(sample: Sample) -> int:
    """The size at which the image's largest defect shows. On a plain plate, nothing else tells it from the next."""
    largest = max((area(box.xyxy) for box in sample.boxes), default=0)
    needed = _DEFECT_PIXELS * side_of(sample) / math.sqrt(largest) if largest else 0
    return int(min(max(needed, WORK_SIDE), _MAX_SIDE))
