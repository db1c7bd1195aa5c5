"""The close look: lay one image over the other, and accept only if the detail agrees and no spot differs.

Plates under a fixed camera share their outline, lighting and background, so overall likeness proves nothing.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

WORK_SIDE = 320  # images are compared at about this size squared, or at their own
_FINE, _COARSE = 1.0, 3.0  # the blurs whose difference is "detail"
_MARGIN = 3  # pixels beside an edge or padding, which resampling and compression smear
_MIN_AREA = 64
_FAINT_AGREEMENT, _MIN_AGREEMENT, _CLEAR_AGREEMENT = 0.4, 0.8, 0.87
_FAINT_SPOT, _MOTTLE_AGREEMENT = 0.8, 0.7
_LEVELS = (4, 0.75), (2, 0.85), (1, 0.85)  # by how much aligning shrinks the images, and the correlation to go on
_TURNED_SPOT = 2.5  # a free turn resamples more roughly, and a fixed camera does not turn
_MAGNIFIED_SPOT, _STRAIGHT = 1.3, 0.02
_MAX_DRIFT = 0.06  # of the side: how far aligning may move a corner
_QUARTER, _SNAP = math.pi / 2, math.radians(3)


def square_on(turn: Any) -> Any:
    """Whether a turn, or each of an array of them, is close to a whole number of quarters."""
    return (turn + _SNAP) % _QUARTER < 2 * _SNAP


class Pose(NamedTuple):
    """The second image's disc is the first's, mirrored or not, then turned."""

    first_disc: tuple[float, float]
    second_disc: tuple[float, float]
    turn: float
    mirrored: bool

    @property
    def quarters(self) -> int | None:
        """The turn in whole quarters, or None for a free angle."""
        return round(self.turn / _QUARTER) if square_on(self.turn) else None


class _Pair:
    """Two grey images, resized to one scale. Warps lead from the first to the second, in shares of their sides."""

    def __init__(self, first: np.ndarray, second: np.ndarray, pose: Pose, side: int) -> None:
        discs = np.array(pose[:2])
        sizes = _diameters(first, second, discs, pose.quarters, side) / discs
        self.a, self.b = _resize(first, sizes[0]), _resize(second, sizes[1])

    def in_pixels(self, warp: np.ndarray) -> np.ndarray:
        return (_frame(self.b) @ warp @ np.linalg.inv(_frame(self.a)))[:2]

    def in_shares(self, warp: np.ndarray) -> np.ndarray:
        return np.linalg.inv(_frame(self.b)) @ np.vstack([warp, (0, 0, 1)]) @ _frame(self.a)

    def overlay(self, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _overlay(self.a, self.b, self.in_pixels(warp), (np.ones_like(self.a), np.ones_like(self.b)))


def _frame(image: np.ndarray) -> np.ndarray:
    """From shares of the sides, counted from the centre, to pixels."""
    height, width = image.shape
    return np.array([[width, 0, (width - 1) / 2], [0, height, (height - 1) / 2], [0, 0, 1]])


def _warp(pose: Pose, turn: float) -> np.ndarray:
    cos, sin, mirror = math.cos(turn), math.sin(turn), -1 if pose.mirrored else 1
    rotation = np.array([[cos, -sin * mirror, 0], [sin, cos * mirror, 0], [0, 0, 1]])
    return np.array([*pose.second_disc, 1])[:, None] * rotation / (*pose.first_disc, 1)


def misfit_of(first: np.ndarray, second: np.ndarray, pose: Pose, side: int = WORK_SIDE) -> float:
    """How much two grey images differ, in or near the given pose; infinity unless they are one photograph.

    A larger `side` adds a look at that size, for defects too small to show otherwise.
    """
    pair, turned = _Pair(first, second, pose, WORK_SIDE), pose.quarters is None
    warp = _warp(pose, (pose.quarters or 0) * _QUARTER)
    if turned or (misfit := _misfit(*pair.overlay(warp))) == math.inf:
        areas = _unpadded(pair.a), _unpadded(pair.b)
        misfit = math.inf
        for refined in _refine(pair.a, pair.b, pair.in_pixels(_warp(pose, pose.turn)), areas):
            misfit, warp = _misfit(*_overlay(pair.a, pair.b, refined, areas), turned), pair.in_shares(refined)
            if misfit < math.inf:
                break
    straight = abs(math.sin(2 * math.atan2(warp[1, 0], warp[0, 0]))) < _STRAIGHT
    if misfit < math.inf and side > WORK_SIDE and straight:
        _, spot = _compare(*_Pair(first, second, pose, side).overlay(warp), 1)
        return misfit if spot <= _MAGNIFIED_SPOT else math.inf
    return misfit


def _misfit(a: np.ndarray, b: np.ndarray, area: np.ndarray, turned: bool = False) -> float:
    agreement, spot = _compare(a, b, area, 1)
    if agreement >= _MIN_AGREEMENT:
        same = spot <= (_TURNED_SPOT if turned and agreement >= _CLEAR_AGREEMENT else 1)
    else:  # hard compression erases the grain of a smooth surface, but leaves its mottling
        same = agreement >= _FAINT_AGREEMENT and spot <= _FAINT_SPOT
        same = same and _compare(*_shrink(a, b, area, 2), 2)[0] >= _MOTTLE_AGREEMENT
    return spot + 1 - agreement if same else math.inf


def _shrink(a: np.ndarray, b: np.ndarray, area: np.ndarray, by: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
    return 1 - cv2.dilate(padding[1:-1, 1:-1], ringing).astype(np.float32)


def _overlay(
    a: np.ndarray, b: np.ndarray, warp: np.ndarray, areas: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`a`, `b` in its frame, and 1 where both show picture."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pulled, area = (cv2.warpAffine(image, warp, a.shape[::-1], flags=flags) for image in (b, areas[1]))
    kernel = np.ones((2 * _MARGIN + 1,) * 2, np.uint8)
    both = cv2.erode((area * areas[0] > 0.5).view(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return a, pulled, both


def _details(a: np.ndarray, b: np.ndarray, area: np.ndarray) -> list[np.ndarray]:
    """Each image less its lighting and its finest grain. Nothing outside `area` is blurred in."""
    weights = area.astype(np.float32)

    def blur(image: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (int(4 * sigma) | 1,) * 2, sigma)

    fine, coarse = (weights / (blur(weights, sigma) + 1e-6) for sigma in (_FINE, _COARSE))
    return [blur(image, _FINE) * fine - blur(image, _COARSE) * coarse for image in (a * weights, b * weights)]


def _refine(
    a: np.ndarray, b: np.ndarray, start: np.ndarray, areas: tuple[np.ndarray, np.ndarray]
) -> Iterator[np.ndarray]:
    """Ever better warps, coarse to fine, for as long as the images keep aligning."""
    corners = np.array([(x, y, 1) for x in (0, a.shape[1]) for y in (0, a.shape[0])]).T
    warp = start
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
    for shrink, least in _LEVELS:
        if min(a.shape) < 12 * shrink:
            continue
        _, pulled, area = _overlay(a, b, warp, areas)
        small_a, small_b, small_area = _shrink(*_equal_tone(a, pulled, area), area, shrink)
        details, identity = _details(small_a, small_b, small_area), np.eye(2, 3, dtype=np.float32)
        try:
            score, step = cv2.findTransformECC(*details, identity, cv2.MOTION_AFFINE, criteria, small_area, 1)
        except cv2.error:  # its way to say that the images are unrelated
            return
        if not score >= least:
            return
        offset = np.full(2, (shrink - 1) / 2)
        step[:, 2] = shrink * step[:, 2] + offset - step[:, :2] @ offset
        warp = warp @ np.vstack([step, (0, 0, 1)])
        if shrink < 4 and np.abs((warp - start) @ corners).max() <= _MAX_DRIFT * max(a.shape):
            yield warp


def _compare(a: np.ndarray, b: np.ndarray, area: np.ndarray, shrunk: int) -> tuple[float, float]:
    """How well the detail agrees (1 is fully), and the worst local difference over the most that a copy shows."""
    if cv2.countNonZero(area) < _MIN_AREA:
        return 0.0, math.inf
    x, y = _details(*_equal_tone(a, b, area), area)
    energy_x, energy_y = (cv2.blur(detail * detail, (9, 9)) for detail in (x, y))
    # Faint texture counts as much as a strong edge, down to the level where compression erases it.
    weight = 1 / (energy_x + energy_y + 1 / shrunk**2)
    both, only_x, only_y = (cv2.mean(weight * product)[0] for product in (x * y, x * x, y * y))
    difference = cv2.absdiff(x, y)
    # Resampling errs in proportion to the contrast that both show. A defect on one plate only has no such cover.
    allowed = 3 + 4 * cv2.mean(difference, area)[0] + np.sqrt(np.minimum(energy_x, energy_y).clip(0))
    return both / (math.sqrt(only_x * only_y) + 1e-9), float((difference / allowed).max())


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
