"""The close look: lay one image over the other, and accept only if the detail agrees and no spot differs.

Plates under a fixed camera share their outline, lighting and background, so overall likeness proves nothing.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.curation.duplicates.pose import Pose
from nodule_data.curation.duplicates.stamps import without_stamps
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import XYXY

WORK_SIDE = 320  # images are compared at about this size squared, or at their own
_FINE, _COARSE = 1.0, 3.0  # the blurs whose difference is "detail"
_MARGIN = 3  # pixels beside an edge or padding, which resampling and compression smear
_MIN_AREA = 64
_FAINT_AGREEMENT, _MIN_AGREEMENT, _CLEAR_AGREEMENT = 0.4, 0.8, 0.87
_HOPELESS = 0.3  # with less agreement than this, no stamp explains the difference
_STAMP_SPOT = 2.5  # a stamp that is large enough to spoil the agreement makes a spot at least this strong
_COARSE_AGREEMENT = 0.55  # once aligned at a quarter of the size
_FAINT_SPOT, _MOTTLE_AGREEMENT = 0.8, 0.7
_LEVELS = (4, 0.75), (2, 0.85), (1, 0.85)  # by how much aligning shrinks the images, and the correlation to go on
# From which agreement on a spot may differ how much more than usual. A free turn, a zoom or a shift resamples more
# roughly, and a fixed camera does none of them.
_STILL, _MOVED, _TURNED = (0.95, 1.5), (0.93, 5.0), (_CLEAR_AGREEMENT, 2.5)
_LEAST_MOVE = 0.02  # of the side
_MAGNIFIED_SPOT, _STRAIGHT = 1.3, 0.02
_STAMPED_STRICTNESS = 1.25  # what was left out as a stamp may have been a real difference
_SETTLED = 0.5  # pixels: aligning that moves no corner further changes nothing
_WORTH_A_STEP = 0.9  # of the misfit before it. Look-alikes always fit a little better somewhere else
_PULL = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_MAX_DRIFT = 0.06  # of the side: how far aligning may move a corner


Overlay = tuple[np.ndarray, np.ndarray, np.ndarray]  # two images in one frame, and 1 where both show picture


class Photo(NamedTuple):
    grey: np.ndarray
    defects: np.ndarray  # boxes x 2 corners x (x, y), as `Pose` counts places


class _Pair:
    """Two grey images, resized to one scale. Warps lead from the first to the second, in shares of their sides."""

    def __init__(self, first: Photo, second: Photo, pose: Pose, side: int) -> None:
        discs = np.array(pose[:2])
        sizes = _diameters(first.grey, second.grey, discs, pose.quarters, side) / discs
        self.a, self.b = _resize(first.grey, sizes[0]), _resize(second.grey, sizes[1])
        self._photos, self._pose = (first, second), pose

    def defects(self) -> list[XYXY]:
        """The boxes of both images, in the pixels of `a`."""
        warps = _frame(self.a), _frame(self.a) @ np.linalg.inv(self._pose.warp())
        moved = (photo.defects @ warp[:2, :2].T + warp[:2, 2] for photo, warp in zip(self._photos, warps, strict=True))
        return [bounds(corners) for boxes in moved for corners in boxes.tolist()]

    def views(self, a: np.ndarray, b: np.ndarray, area: np.ndarray) -> Iterator[tuple[Overlay, float]]:
        """An overlay as it is, and then without its stamps if it has any. With each, how strictly to judge it."""
        yield (a, b, area), 1
        if (left := without_stamps(a, b, area, self.defects())) is not None:
            yield (a, b, left), _STAMPED_STRICTNESS

    def in_pixels(self, warp: np.ndarray) -> np.ndarray:
        return (_frame(self.b) @ warp @ np.linalg.inv(_frame(self.a)))[:2]

    def in_shares(self, warp: np.ndarray) -> np.ndarray:
        return np.linalg.inv(_frame(self.b)) @ np.vstack([warp, (0, 0, 1)]) @ _frame(self.a)

    def overlay(self, warp: np.ndarray) -> Overlay:
        whole = np.ones(self.a.shape, np.uint8), np.ones(self.b.shape, np.uint8)
        return _overlay(self.a, self.b, self.in_pixels(warp), whole)


def _frame(image: np.ndarray) -> np.ndarray:
    """From shares of the sides, counted from the centre, to pixels."""
    height, width = image.shape
    return np.array([[width, 0, (width - 1) / 2], [0, height, (height - 1) / 2], [0, 0, 1]])


def misfit_of(photos: Callable[[int], tuple[Photo, Photo]], pose: Pose, side: int = WORK_SIDE) -> float:
    """How much two images differ, in or near the given pose; infinity unless they are one photograph.

    `photos` loads both at a size. A larger `side` adds a look at that size, for defects too small to show otherwise.
    """
    pair, turned = _Pair(*photos(WORK_SIDE), pose, WORK_SIDE), pose.quarters is None
    for warp, overlay, aligned in _alignments(pair, pose):
        moved = np.abs(warp - warp.round()).max() > _LEAST_MOVE
        clear, clear_spot = _TURNED if turned else _MOVED if moved else _STILL
        magnify = side > WORK_SIDE and abs(math.sin(2 * math.atan2(warp[1, 0], warp[0, 0]))) < _STRAIGHT
        best_agreement = 0.0
        for view, strictness in pair.views(*overlay):
            agreement, spot = _compare(*view, 1)
            limit = clear_spot if agreement >= clear else 1
            if _same(view, agreement, spot * strictness, limit) and (
                not magnify or _same_magnified(_Pair(*photos(side), pose, side), warp, max(limit, _MAGNIFIED_SPOT))
            ):
                return spot + 1 - agreement
            best_agreement = max(best_agreement, agreement)
            if agreement < _HOPELESS or (agreement < _CLEAR_AGREEMENT and spot < _STAMP_SPOT):
                break
        if aligned and not turned and best_agreement < _CLEAR_AGREEMENT:
            break  # the finest aligning only helps with sharp detail that nearly agrees already
    return math.inf


def _alignments(pair: _Pair, pose: Pose) -> Iterator[tuple[np.ndarray, Overlay, bool]]:
    """Ever better warps, their overlays, and whether they were fitted. Most copies fit the plain pose as it is."""
    plain = None
    if pose.quarters is not None and pose.shift == (0, 0):
        warp = pose.squared().warp()
        yield warp, pair.overlay(warp), False
        plain = pair.in_pixels(warp)
    areas = _unpadded(pair.a), _unpadded(pair.b)
    for refined in _refine(pair.a, pair.b, pair.in_pixels(pose.warp()), areas, plain):
        yield pair.in_shares(refined), _overlay(pair.a, pair.b, refined, areas), True


def _same(view: Overlay, agreement: float, spot: float, limit: float) -> bool:
    if agreement >= _MIN_AGREEMENT:
        return spot <= limit
    # Hard compression erases the grain of a smooth surface, but leaves its mottling.
    faint = agreement >= _FAINT_AGREEMENT and spot <= _FAINT_SPOT
    return faint and _compare(*_shrink(*view, 2), 2)[0] >= _MOTTLE_AGREEMENT


def _same_magnified(pair: _Pair, warp: np.ndarray, limit: float) -> bool:
    return any(_compare(*view, 1)[1] <= limit for view, _ in pair.views(*pair.overlay(warp)))


def _shrink(a: np.ndarray, b: np.ndarray, area: np.ndarray, by: int) -> Overlay:
    a, b, area = (cv2.resize(x, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA) for x in (a, b, area * 255))
    return a, b, area // 255


def _diameters(first: np.ndarray, second: np.ndarray, discs: np.ndarray, quarters: int | None, side: int) -> np.ndarray:
    """Each disc's width and height in working pixels: no finer than the coarser image, along each axis."""
    a, b = np.array([first.shape[::-1], second.shape[::-1]]) * discs
    order = -1 if quarters and quarters % 2 else 1
    shared = np.full(2, math.sqrt(min(a.prod(), b.prod()))) if quarters is None else np.minimum(a, b[::order])
    shared *= min(1, side * math.sqrt(discs.prod(1).min() / shared.prod()))
    return np.array([shared, shared[::order]])


def _resize(image: np.ndarray, size: np.ndarray) -> np.ndarray:
    width, height = (max(round(length), 1) for length in size)
    # OpenCV averages areas only if neither axis grows.
    shrunk = cv2.resize(image, (min(width, image.shape[1]), min(height, image.shape[0])), interpolation=cv2.INTER_AREA)
    return cv2.resize(shrunk.astype(np.float32), (width, height))


def _unpadded(image: np.ndarray) -> np.ndarray:
    """1 where there is picture, 0 in the flat dark corners that a turn may have left."""
    padding = np.zeros((image.shape[0] + 2, image.shape[1] + 2), np.uint8)
    dark = cv2.mean(image)[0] / 2
    for x in (0, image.shape[1] - 1):
        for y in (0, image.shape[0] - 1):
            if image[y, x] < dark:
                reach = min(dark / 2, 16)
                flags = 4 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE
                cv2.floodFill(image, padding, (x, y), 0, reach, reach, flags)
    ringing = np.ones((7, 7), np.uint8)  # JPEG smears a black edge over its block
    return 1 - cv2.dilate(padding[1:-1, 1:-1], ringing)


def _overlay(a: np.ndarray, b: np.ndarray, warp: np.ndarray, areas: tuple[np.ndarray, np.ndarray]) -> Overlay:
    """`a`, `b` in its frame, and 1 where both show picture."""
    pulled = cv2.warpAffine(b, warp, a.shape[::-1], flags=_PULL)
    area = cv2.warpAffine(areas[1], warp, a.shape[::-1], flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    kernel = np.ones((2 * _MARGIN + 1,) * 2, np.uint8)
    both = cv2.erode(area & areas[0], kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return a, pulled, both


def _details(a: np.ndarray, b: np.ndarray, area: np.ndarray) -> list[np.ndarray]:
    """Each image in one tone, less its lighting and its finest grain. Nothing outside `area` is blurred in."""
    a, b = _equal_tone(a, b, area)
    weights, fine, coarse = _weights(area.tobytes(), area.shape)
    return [_blur(image, _FINE) * fine - _blur(image, _COARSE) * coarse for image in (a * weights, b * weights)]


@lru_cache(8)  # the images of one camera mostly have the same area in common
def _weights(area: bytes, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The area, and for each blur the factor that makes up for what lies outside it."""
    weights = np.frombuffer(area, np.uint8).reshape(shape).astype(np.float32)
    return [weights, *(weights / (_blur(weights, sigma) + 1e-6) for sigma in (_FINE, _COARSE))]


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (int(4 * sigma) | 1,) * 2, sigma)


def _refine(
    a: np.ndarray, b: np.ndarray, start: np.ndarray, areas: tuple[np.ndarray, np.ndarray], known: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Ever better warps, coarse to fine, for as long as the images keep aligning and do not settle on `known`."""
    corners = np.array([(x, y, 1) for x in (0, a.shape[1]) for y in (0, a.shape[0])]).T
    warp = start
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
    for shrink, least in _LEVELS:
        if min(a.shape) < 12 * shrink:
            continue
        small_a, small_b, small_area = _shrink(*_overlay(a, b, warp, areas), shrink)
        details, identity = _details(small_a, small_b, small_area), np.eye(2, 3, dtype=np.float32)
        try:
            score, step = cv2.findTransformECC(*details, identity, cv2.MOTION_AFFINE, criteria, small_area, 1)
        except cv2.error:  # its way to say that the images are unrelated
            return
        if not score >= least:
            return
        if shrink == 4 and known is not None and 1 - score > _WORTH_A_STEP * (1 - _correlation(*details)):
            step = np.eye(2, 3, dtype=np.float32)  # the images are aligned already
        small_step, offset = step.copy(), np.full(2, (shrink - 1) / 2)
        step[:, 2] = shrink * step[:, 2] + offset - step[:, :2] @ offset
        warp = warp @ np.vstack([step, (0, 0, 1)])
        if known is not None and np.abs((warp - known) @ corners).max() < _SETTLED:
            return
        if shrink == 4:
            # The score follows the strongest edges, which different plates may share.
            x, y = details[0], cv2.warpAffine(details[1], small_step, small_a.shape[::-1], flags=_PULL)
            if _agreement(x, y, _energies(x, y), shrink) < _COARSE_AGREEMENT:
                return
        elif np.abs((warp - start) @ corners).max() <= _MAX_DRIFT * max(a.shape):
            yield warp


def _compare(a: np.ndarray, b: np.ndarray, area: np.ndarray, shrunk: int) -> tuple[float, float]:
    """How well the detail agrees (1 is fully), and the worst local difference over the most that a copy shows."""
    if cv2.countNonZero(area) < _MIN_AREA:
        return 0.0, math.inf
    x, y = _details(a, b, area)
    energies = _energies(x, y)
    difference = cv2.absdiff(x, y)
    # Resampling errs in proportion to the contrast that both show. A defect on one plate only has no such cover.
    allowed = 3 + 4 * cv2.mean(difference, area)[0] + np.sqrt(np.minimum(*energies).clip(0))
    return _agreement(x, y, energies, shrunk), float((difference / allowed).max())


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.vdot(x, y) / (math.sqrt(np.vdot(x, x) * np.vdot(y, y)) + 1e-9))


def _energies(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.blur(x * x, (9, 9)), cv2.blur(y * y, (9, 9))


def _agreement(x: np.ndarray, y: np.ndarray, energies: tuple[np.ndarray, np.ndarray], shrunk: int) -> float:
    """Faint texture counts as much as a strong edge, down to the level where compression erases it."""
    contrast = np.sqrt(energies[0] + energies[1] + 1 / shrunk**2)
    return _correlation(x / contrast, y / contrast)


def _equal_tone(a: np.ndarray, b: np.ndarray, area: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match brightness and contrast, and cut from each what the other lost to black or white."""
    usable = area & (np.minimum(a, b) > 3) & (np.maximum(a, b) < 250)
    if cv2.countNonZero(usable) < _MIN_AREA:
        return a, b
    (mean_a, std_a), (mean_b, std_b) = (
        [value.item() for value in cv2.meanStdDev(cv2.blur(image, (3, 3)), mask=usable)] for image in (a, b)
    )
    gain = (std_a + 1e-3) / (std_b + 1e-3)
    shift = mean_a - gain * mean_b
    low, high = max(0, shift), min(255, 255 * gain + shift)
    return a.clip(low, high), (b * gain + shift).clip(low, high)
