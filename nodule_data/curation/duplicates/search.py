"""Find the images that are the same photograph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.curation.duplicates.families import Families, Match, Pair
from nodule_data.curation.duplicates.landmarks import Landmarks
from nodule_data.curation.duplicates.ring_search import search_rings
from nodule_data.curation.duplicates.signatures import copies_of_absent
from nodule_data.curation.duplicates.survey import Survey
from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Intensity, Sample
from nodule_data.system.blas import one_blas_thread


class Duplicates(NamedTuple):
    """Pairs of positions: enough to connect each family of copies, not every pair in it."""

    exact: list[Pair]
    near: list[Match]
    unreadable: dict[int, str]
    flat: list[int]
    signatures: list[bytes | None]


@contextmanager
def _no_library_threads() -> Iterator[None]:
    """The search gives each core its own images. Threads of BLAS and OpenCV would only spin, waiting for a core."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        cv2.setNumThreads(before)


@_no_library_threads()
def find_duplicates(samples: Sequence[Sample], intensity: Intensity | None = None) -> Duplicates:
    """Decode every image once, small, and look closely only at likely pairs.

    A sample with no `image` stands for one that is gone, and is compared by its origin's signatures.
    """
    survey = Survey(samples, intensity)
    exact = list(_exact_pairs(samples, survey))
    survey.leave_out(survey.unreadable.keys() | {copy for _, copy in exact})
    compared = survey.compared
    families = Families([samples[index] for index in compared], intensity)
    if len(compared) > 1:
        with survey.landmarks.set_aside():
            search_rings(families, survey.thumbnails, survey.padded)
            del survey.thumbnails  # the next search needs their memory
        _search_landmarks(families, survey.landmarks)
    near = [(compared[first], compared[second], relation) for first, second, relation in families.matches]
    present = [survey.signatures[index] or b"" for index in compared]
    gone = [(index, signature) for index, s in enumerate(samples) if not s.image for signature in s.origin.signatures]
    matches = copies_of_absent([signature for _, signature in gone], present, families.numbers().tolist())
    near += [(compared[copy], gone[position][0], "near") for position, copy in matches]
    return Duplicates(exact, near, survey.unreadable, survey.flat, survey.signatures)


def _exact_pairs(samples: Sequence[Sample], survey: Survey) -> Iterator[Pair]:
    alike = defaultdict(list)
    for index in survey.compared:
        if signature := survey.signatures[index]:
            alike[signature].append(index)
    suspects = [index for members in alike.values() if len(members) > 1 for index in members]
    firsts: dict[object, int] = {}
    for index, sample in zip(suspects, identify([samples[index] for index in suspects]), strict=True):
        if (first := firsts.setdefault((sample.digest, sample.transform), index)) != index:
            yield first, index


def _search_landmarks(families: Families, landmarks: Landmarks) -> None:
    """Link each image to a copy that shows part of it. Those that found one ask again, as video frames form chains."""
    forest = landmarks.index()
    asking = np.ones(len(families.samples), bool)
    while asking.any():
        asking = families.consider(landmarks.proposals(forest, asking, families.numbers()))
