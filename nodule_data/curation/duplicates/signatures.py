"""400 bytes by which an image that is no longer on the disk is known when a copy of it turns up.

Records store signatures, so what `signature_of` returns may not change without a migration.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import cv2
import numpy as np

from nodule_data.curation.duplicates.neighbours import Forest, as_bytes

SIDE = 20
_POSES = 8  # four quarter turns, mirrored or not
_TREES = 10
_MIN_CORRELATION = 0.96
_STANDS_OUT = 0.2  # a copy's misfit is at most this share of the next family's
_LEAST_MISFIT = 0.001  # rounding alone gives this much


def signature_of(thumbnail: np.ndarray) -> bytes:
    return bytes(cv2.resize(thumbnail, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes())


def picture_of(signature: bytes) -> np.ndarray:
    return np.frombuffer(signature, np.uint8).reshape(SIDE, SIDE).astype(np.float32)


def copies_of_absent(
    absent: Sequence[bytes], present: Sequence[bytes], families: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Pairs of a position in `absent` and one in `present`, whose images are in the given `families`.

    There is no image to look at closely, so a match must be far better than that with any other family. Plates that
    all look alike at this size therefore match nothing.
    """
    if not absent or not present:
        return
    turned = (np.rot90(side, turns) for seen in map(_details, absent) for side in (seen, seen.T) for turns in range(4))
    vectors = np.empty((len(present) + _POSES * len(absent), SIDE * SIDE), np.int8)
    for row, details in enumerate(chain(map(_details, present), turned)):
        vectors[row] = as_bytes(details.ravel())
    forest, asking = Forest(vectors, _TREES), np.arange(len(vectors)) >= len(present)

    def nearest(absent_families: np.ndarray) -> Iterator[tuple[float, int]]:
        groups = np.concatenate([families, np.repeat(absent_families, _POSES)])
        found = forest.nearest(asking, groups, 1)[len(present) :, 0].reshape(-1, _POSES).tolist()
        for first, others in zip(range(len(present), len(vectors), _POSES), found, strict=True):
            yield min(
                (_misfit(vectors[first + pose], vectors[other]) if other >= 0 else 1, other)
                for pose, other in enumerate(others)
            )

    best = list(nearest(np.full(len(absent), -1)))
    next_best = nearest(np.array([families[other] for _, other in best]))
    for position, ((misfit, other), (usual, _)) in enumerate(zip(best, next_best, strict=True)):
        if misfit <= 1 - _MIN_CORRELATION and misfit + _LEAST_MISFIT <= _STANDS_OUT * usual:
            yield position, other


def _details(signature: bytes) -> np.ndarray:
    """The picture less its lighting, with faint parts as strong as clear ones."""
    picture = picture_of(signature)
    detail = picture - cv2.blur(picture, (3, 3))
    return detail / np.sqrt(cv2.blur(detail * detail, (5, 5)) + 4)


def _misfit(first: np.ndarray, second: np.ndarray) -> float:
    a, b = first.astype(float), second.astype(float)
    return float(1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
