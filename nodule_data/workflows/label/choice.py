"""Which photographs teach most: those that stand for many others, are unlike the labelled ones, and are in doubt."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from nodule_data.dataset.model import Intensity, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import map_threads

_SIDE, _SCALES = 256, 4
_MOST_KNOWN = 300  # of the labelled images, so many are looked at


def _looks(pixels: np.ndarray) -> np.ndarray:
    """Colour, brightness, and the strength of edges by direction and scale."""
    small = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    grey = small.mean(2, np.float32)
    values = [*(small.mean((0, 1)) - grey.mean()), *np.percentile(grey, (2, 50, 98))]
    for _ in range(_SCALES):
        for edges in (abs(np.diff(grey, axis=axis)) for axis in (0, 1)):
            values += [np.log1p(edges.mean()), np.log1p(np.percentile(edges, 99))]
        grey = cv2.pyrDown(grey)
    return np.array(values)


def teaching_order(
    pool: Sequence[Sample], labelled: Sequence[Sample], doubt: Mapping[str, float], intensity: Intensity | None
) -> list[Sample]:
    """`pool`, each time with the image that brings the doubtful ones closest to a labelled one.

    `doubt` is by name. An image that cannot be decoded is left out.
    """

    def looks(sample: Sample) -> np.ndarray | None:
        with suppress(NoduleError):
            return _looks(load_image(sample, intensity, _SIDE))
        return None

    known = labelled[:: 1 + len(labelled) // _MOST_KNOWN]
    seen = map_threads(looks, [*pool, *known], "Looking at the photographs")
    pool = [sample for sample, row in zip(pool, seen, strict=False) if row is not None]
    if not pool:
        return []
    rows = np.array([row for row in seen if row is not None])
    rows = rows / (rows.std(0) + 1e-3)
    distances = cdist(rows, rows[: len(pool)]).astype(np.float32)
    between, to_known = distances[: len(pool)], distances[len(pool) :]
    gaps = to_known.min(0, initial=between.max())
    weights = np.array([doubt.get(sample.name, 0.0) for sample in pool], np.float32)
    weights += 0.1 * weights.mean() + 1e-6  # a model that is sure may be blind to something new
    order: list[int] = []
    for _ in pool:
        gains = (gaps - between).clip(0) @ weights
        gains[order] = -1
        order.append(int(gains.argmax()))
        gaps = np.minimum(gaps, between[order[-1]])
    return [pool[index] for index in order]
