"""Small spots of an image by which cropped, shifted, padded and stamped copies are found.

A landmark is a light or dark blob, described by the pattern around it. It moves with the picture, so a copy has most
of its original's landmarks whatever became of the frame.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryFile
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nodule_data.curation.duplicates.neighbours import Forest, as_bytes
from nodule_data.curation.duplicates.pose import Pose, Proposal

SIDE = 96  # the picture is squeezed to this square
_FEWEST, _MOST, _TOTAL = 24, 48, 2_000_000  # landmarks of each image; and of all, unless that leaves too few
_PIXELS_EACH = 10  # of an image's side, for each landmark
_ZOOMS = (1, 0.87)  # each is described twice, since cropping magnifies
_RINGS = (2.2, 5), (4.2, 8), (6.8, 9), (10, 10)  # the radius of each, and the points on it that are sampled
_WIDTH = sum(points for _, points in _RINGS)
_REACH, _EDGE = 12, 6
_INSIDE = np.pad(np.ones((SIDE - 2 * _EDGE,) * 2, bool), _EDGE)
_FLAT = 4  # grey levels: the most that a row of padding varies
_SMEAR = 4  # pixels
_TREES, _NEIGHBOURS = 8, 3
_MAX_MOVE = 0.3 * SIDE
_MIN_MATCHES, _MAX_ERROR, _MIN_SPAN = 4, 2.5, 0.45 * SIDE
_MAX_ZOOM = 0.45  # how much larger or smaller a copy's landmarks may be spaced
_CANDIDATES, _CLOSE_LOOKS = 3, 2
_BATCH = 512


class Candidate(NamedTuple):
    first: int
    second: int
    pose: Pose
    matches: int


def _is_flat(line: np.ndarray) -> bool:
    low, high, _, _ = cv2.minMaxLoc(line)
    return bool(high - low <= _FLAT)


def _content(grey: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that are left without flat borders."""
    window = [slice(0, length) for length in grey.shape]
    for axis in (0, 1, 0):  # bars at the sides hide those above and below
        lines = grey[window[0], window[1]]
        lines = (lines.T if axis else lines)[:, _SMEAR:-_SMEAR]
        if lines.size and any(_is_flat(line) for line in (lines[0], lines[-1])):
            busy = np.flatnonzero(np.ptp(lines, axis=1) > _FLAT) + window[axis].start
            # The first lines beside a bar are smeared, and a flat border may go on behind them.
            busy = busy[np.isin(busy + _SMEAR, busy) | np.isin(busy - _SMEAR, busy)]
            if len(busy):
                window[axis] = slice(busy[0], busy[-1] + 1)
    return window[0], window[1]


def _blobs(view: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the clearest blobs. Edges do not count: a point on one could slide along it."""
    smooth = cv2.GaussianBlur(view, (9, 9), 1.6)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    strength = xx * yy - xy * xy
    peaks = strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))
    # Measured against their surroundings, so that one busy corner does not take them all.
    usual = cv2.blur(np.abs(strength), (SIDE // 4 + 1,) * 2)
    places = np.flatnonzero(peaks & _INSIDE)
    best = np.argsort(-strength.take(places) / (usual.take(places) + 0.05) ** 0.6)[:count]
    return np.divmod(places[best], SIDE)


@cache
def _basis() -> np.ndarray:
    """The linear map from a patch to its descriptions. Outer points average more, since a zoom moves them further."""
    y, x = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
    columns = []
    for zoom in _ZOOMS:
        for radius, points in _RINGS:
            spread = zoom * (0.5 + 0.22 * radius)
            for angle in (np.arange(points) + 0.5) * 2 * np.pi / points:
                distance = np.hypot(x - zoom * radius * np.cos(angle), y - zoom * radius * np.sin(angle))
                near, far = (np.exp(-((distance / sigma) ** 2) / 2).ravel() for sigma in (spread, 2.2 * spread))
                columns.append((near / near.sum() - far / far.sum()) * np.sqrt(spread))
    return np.array(columns, np.float32).T.copy()


def _patterns(view: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Landmarks x zooms x width. Faint texture counts as much as a strong edge, which different plates may share."""
    detail = view - cv2.blur(view, (13, 13))
    detail /= np.sqrt(cv2.blur(detail * detail, (7, 7)) + 1)
    padded = cv2.copyMakeBorder(detail, *(_REACH,) * 4, cv2.BORDER_CONSTANT)
    patches = sliding_window_view(padded, (2 * _REACH + 1,) * 2)[ys, xs].reshape(len(ys), len(_basis()))
    return as_bytes((patches @ _basis()).reshape(len(ys), len(_ZOOMS), _WIDTH))


class Landmarks:
    """The landmarks of a dataset's images. `add` each image, then `index` them, then ask for `proposals`."""

    def __init__(self, sides: Sequence[float]) -> None:
        # More landmarks tell look-alike plates apart better. Beside decoding a large image, they cost little.
        images = len(sides)
        wanted = np.median(sides) / _PIXELS_EACH if images else 0
        self._count = int(max(min(wanted, _MOST, _TOTAL / max(images, 1)), _FEWEST))
        self._frames = np.zeros((images, 2, 2), np.float32)  # for x and y: the scale and offset from view to image
        self._places = np.zeros((images, self._count, 2), np.uint8)
        self._patterns = np.zeros((images, self._count, len(_ZOOMS), _WIDTH), np.int8)

    def add(self, image: int, grey: np.ndarray) -> None:
        rows, columns = _content(grey)
        view = cv2.resize(grey[rows, columns], (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
        ys, xs = _blobs(view, self._count)
        self._places[image, : len(ys)].T[:] = xs, ys
        self._patterns[image, : len(ys)] = _patterns(view, ys, xs)
        for axis, (span, length) in enumerate(((columns, grey.shape[1]), (rows, grey.shape[0]))):
            scale = (span.stop - span.start) / SIDE / length
            self._frames[image, axis] = scale, span.start / length + scale / 2 - 0.5

    def keep(self, images: list[int]) -> None:
        """Forget all images but these, in rising order, and number them anew."""
        for position, image in enumerate(images):
            self._patterns[position] = self._patterns[image]
        self._patterns = self._patterns[: len(images)]
        self._frames, self._places = self._frames[images], self._places[images]

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Keep the patterns on the disk for a while, when other work needs the memory."""
        with TemporaryFile() as file:
            np.save(file, self._patterns)
            del self._patterns
            yield
            file.seek(0)
            self._patterns = np.load(file)

    def index(self) -> Forest:
        """Take out what the dataset's landmarks have in common, and sort them for the search."""
        vectors = self._patterns.reshape(-1, _WIDTH)
        some = vectors[:: len(vectors) // 50_000 | 1].astype(np.float32)
        variances, directions = np.linalg.eigh(np.cov(some.T))
        mean, whiten = some.mean(0), (directions / np.sqrt(variances + 0.3 * variances.mean() + 1)).astype(np.float32)
        for start in range(0, len(vectors), 100 * _BATCH):
            batch = vectors[start : start + 100 * _BATCH]
            batch[:] = as_bytes((batch - mean) @ whiten) * batch.any(1, keepdims=True)
        return Forest(vectors, _TREES)

    def proposals(self, forest: Forest, asking: np.ndarray, groups: np.ndarray) -> Iterator[Proposal]:
        """For each asking image, the images of other groups that have its landmarks in the same arrangement."""
        each = self._count * len(_ZOOMS)
        near = forest.nearest(np.repeat(asking, each), np.repeat(groups, each), _NEIGHBOURS)
        near = near.reshape(len(asking), self._count, -1)
        askers, places = np.flatnonzero(asking), self._places.reshape(-1, 2)
        for start in range(0, len(askers), _BATCH):
            own = askers[start : start + _BATCH]
            others = near[own] // len(_ZOOMS)  # landmarks, counted through all images
            moves = np.abs(places[others].astype(np.int16) - self._places[own][:, :, None]).max(3)
            images = np.where((others >= 0) & (moves <= _MAX_MOVE), others // self._count, -1)
            for row, voted in _most_voted(images).items():
                fits = (self._fit(own[row], image, others[row], images[row] == image) for image in voted)
                best = sorted(filter(None, fits), key=lambda candidate: -candidate.matches)[:_CLOSE_LOOKS]
                yield from ((candidate.first, candidate.second, candidate.pose) for candidate in best)

    def _fit(self, first: int, second: int, others: np.ndarray, matched: np.ndarray) -> Candidate | None:
        """The zoom and shift on which most of the matched landmarks agree."""
        marks = np.flatnonzero(matched.any(1))
        ours = self._places[first, marks].astype(np.float32)
        theirs = self._places[second, others[marks, matched[marks].argmax(1)] % self._count].astype(np.float32)
        if np.ptp(ours, axis=0).max() < _MIN_SPAN:
            return None
        ours, theirs = _agreeing(ours, theirs)
        if len(ours) < _MIN_MATCHES or np.ptp(ours, axis=0).max() < _MIN_SPAN:
            return None
        if np.abs((zoom := _zoom(ours, theirs)) - 1).max() > _MAX_ZOOM:
            return None
        (our_scale, our_offset), (their_scale, their_offset) = self._frames[first].T, self._frames[second].T
        zoom *= their_scale / our_scale
        shift = theirs.mean(0) * their_scale + their_offset - zoom * (ours.mean(0) * our_scale + our_offset)
        pose = Pose((1, 1), tuple(zoom.tolist()), shift=tuple(shift.tolist()))
        return Candidate(int(first), second, pose, len(ours))


def _zoom(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Along x and y. Landmarks in one line say nothing about the zoom across it, which is then taken as none."""
    return np.sqrt((theirs.var(0) + _MAX_ERROR**2) / (ours.var(0) + _MAX_ERROR**2))


def _agreeing(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of pairs of places, those that one zoom and shift explain."""
    _, inliers = cv2.estimateAffine2D(ours, theirs, ransacReprojThreshold=_MAX_ERROR, maxIters=50, refineIters=0)
    ours, theirs = ours[inliers[:, 0] > 0], theirs[inliers[:, 0] > 0]
    # An affine map can shear to take in one stray point, if the others lie in a line.
    while len(ours) >= _MIN_MATCHES:
        errors = np.abs((ours - ours.mean(0)) * _zoom(ours, theirs) - (theirs - theirs.mean(0))).max(1)
        if errors.max() <= _MAX_ERROR:
            break
        ours, theirs = (np.delete(places, errors.argmax(), 0) for places in (ours, theirs))
    return ours, theirs


def _most_voted(images: np.ndarray) -> dict[int, list[int]]:
    """For rows x landmarks x neighbours: in each row, the few images that most landmarks name, if enough do."""
    named = np.sort(images, axis=2)
    named[:, :, 1:][named[:, :, 1:] == named[:, :, :-1]] = -1  # a landmark has one vote for an image
    rows = np.nonzero(named >= 0)[0]
    pairs, votes = np.unique((rows << 32) + named[named >= 0], return_counts=True)
    pairs, votes = pairs[votes >= _MIN_MATCHES], votes[votes >= _MIN_MATCHES]
    voted: dict[int, list[int]] = {}
    for pair in pairs[np.argsort(-votes, kind="stable")].tolist():
        row, image = divmod(pair, 1 << 32)
        if len(voted.setdefault(row, [])) < _CANDIDATES:
            voted[row].append(image)
    return voted
