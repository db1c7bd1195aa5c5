"""One small decode of every image, and all that is learnt from it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nodule_data.curation.duplicates import landmarks, rings
from nodule_data.curation.duplicates.landmarks import Landmarks
from nodule_data.curation.duplicates.signatures import signature_of
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import map_threads

_FLAT = 3  # grey levels, in a thumbnail


def side_of(sample: Sample) -> float:
    """The side of a square of the image's area."""
    return math.sqrt(sample.width * sample.height)


def load_grey(sample: Sample, intensity: Intensity | None, short_side: int = landmarks.SIDE) -> np.ndarray:
    long_side = short_side * max(sample.width, sample.height) // min(sample.width, sample.height)
    return load_image(sample, intensity, long_side, grey=True)


def sign(samples: Sequence[Sample], intensity: Intensity | None = None) -> list[bytes | None]:
    """The signature of each image, or None if it cannot be read."""

    def signature(sample: Sample) -> bytes | None:
        try:
            return signature_of(rings.thumbnail(load_grey(sample, intensity)))
        except NoduleError:
            return None

    return map_threads(signature, samples, "Reading images")


class Survey:
    """`thumbnails`, `padded` and `landmarks` have a row for each image in `compared`."""

    def __init__(self, samples: Sequence[Sample], intensity: Intensity | None) -> None:
        self.compared = list(_worth_comparing(samples))
        self.thumbnails = np.zeros((len(self.compared), rings.SIDE, rings.SIDE), np.uint8)
        self.padded = np.zeros(len(self.compared), bool)
        self.landmarks = Landmarks([side_of(samples[index]) for index in self.compared])
        self.signatures: list[bytes | None] = [None] * len(samples)
        self.unreadable: dict[int, str] = {}
        self.flat: list[int] = []  # the images that show nothing when they are small
        rows = {index: row for row, index in enumerate(self.compared)}

        def look(index: int) -> None:
            try:
                grey = load_grey(samples[index], intensity)
            except NoduleError as error:
                self.unreadable[index] = str(error)
                return
            thumbnail = rings.thumbnail(grey)
            self.signatures[index] = signature_of(thumbnail)
            if np.ptp(thumbnail) <= _FLAT:
                self.flat.append(index)
            if (row := rows.get(index)) is not None:
                self.thumbnails[row], self.padded[row] = thumbnail, rings.has_black_corners(grey)
                self.landmarks.add(row, grey)

        map_threads(look, [index for index, sample in enumerate(samples) if sample.image], "Reading images")
        self.flat.sort()

    def leave_out(self, indices: set[int]) -> None:
        """Compare these images no further. Rows move up in place, since they are most of the memory."""
        kept = [row for row, index in enumerate(self.compared) if index not in indices]
        for position, row in enumerate(kept):
            self.thumbnails[position] = self.thumbnails[row]
        self.thumbnails, self.padded = self.thumbnails[: len(kept)], self.padded[kept]
        self.landmarks.keep(kept)
        self.compared = [self.compared[row] for row in kept]


def _worth_comparing(samples: Sequence[Sample]) -> Iterator[int]:
    """Skip our own flips, whose origin is known, and tiles of bare background, which every plate has."""
    seen = set()
    for index, sample in enumerate(samples):
        cut = sample.origin.transform
        key = sample.origin.version, (cut.x, cut.y) if cut else (0, 0)
        if sample.image and key not in seen and (cut is None or sample.boxes):
            seen.add(key)
            yield index
