"""Synthetic faults, and the everyday changes that are none. All work on RGB bytes at the network's scale."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

Random = np.random.Generator

_NOISE_SIDE = 256


def _between(random: Random, low: float, high: float) -> float:
    """As likely to be near `low` as near `high`, by ratio."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _lit(pixels: np.ndarray, gain: float, lift: float = 0) -> np.ndarray:
    return cv2.addWeighted(pixels, gain, pixels, 0, lift)


def _tinted(pixels: np.ndarray, gains: np.ndarray, lifts: np.ndarray | float = 0) -> np.ndarray:
    return cv2.LUT(pixels, np.clip(np.arange(256)[:, None, None] * gains + lifts + 0.5, 0, 255).astype(np.uint8))


@cache
def _unit_noise(coloured: bool) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE, 3 if coloured else 1), np.float32)
    return noise if coloured else noise.repeat(3, axis=2)


def _filled(square: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The square, mirrored or cut to the size of `like`."""
    height, width = like.shape[:2]
    part = square[:height, :width].copy()
    return cv2.copyMakeBorder(part, 0, height - part.shape[0], 0, width - part.shape[1], cv2.BORDER_REFLECT)


def _grainy(pixels: np.ndarray, sigma: float, random: Random) -> np.ndarray:
    """One square of noise is repeated, since drawing a whole picture's takes longer than all the rest."""
    square = cv2.convertScaleAbs(_unit_noise(random.random() < 0.3), alpha=sigma, beta=128)
    return cv2.addWeighted(pixels, 1, _filled(np.roll(square, random.integers(_NOISE_SIDE), 0), pixels), 1, -128)


def _zoomed(pixels: np.ndarray, zoom: float, random: Random) -> np.ndarray:
    """A window of the same size on the scaled picture, mirrored where it ends, or the same view in fewer pixels."""
    height, width = pixels.shape[:2]
    if zoom > 1:
        tall, wide = max(round(height / zoom), 1), max(round(width / zoom), 1)
        top, left = (random.uniform(0.3, 0.7, 2) * (height - tall, width - wide)).astype(int)
        return cv2.resize(pixels[top : top + tall, left : left + wide], (width, height))
    tall, wide = max(round(height * zoom), 1), max(round(width * zoom), 1)
    small = cv2.resize(pixels, (wide, tall), interpolation=cv2.INTER_AREA if zoom < 0.6 else cv2.INTER_LINEAR)
    if random.random() < 0.4:
        return small
    top, left = (random.random(2) * (height - tall, width - wide)).astype(int)
    return cv2.copyMakeBorder(small, top, height - tall - top, left, width - wide - left, cv2.BORDER_REFLECT)


def everyday(pixels: np.ndarray, random: Random) -> np.ndarray:
    """The same scene on another day. The check must let this pass."""
    top, left = (random.uniform(0, 0.04, 2) * pixels.shape[:2]).astype(int)
    flipped = cv2.flip(pixels, int(random.integers(-1, 2))) if random.random() < 0.75 else pixels
    moved = flipped[top:, left:]
    if random.random() < 0.25:
        moved = cv2.GaussianBlur(moved, (3, 3), random.uniform(0.3, 0.6))
    moved = _lit(moved, _between(random, 0.75, 1.25), random.uniform(-3, 3))
    if random.random() < 0.5:
        return moved
    # A video's colour conversion moves each colour by a level or two. In black, that is a large step by ratio.
    return _tinted(moved, random.uniform(0.95, 1.05, 3), random.uniform(-2, 2, 3))


def sensed(pixels: np.ndarray, random: Random) -> np.ndarray:
    """Often with a little noise. It comes last, since a sensor adds it to a blurred or dark picture too."""
    return _grainy(pixels, random.uniform(0.3, 1.8), random) if random.random() < 0.6 else pixels


def _out_of_focus(pixels: np.ndarray, random: Random) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), 0.8 + _between(random, 0.2, 6))


def _smeared(pixels: np.ndarray, random: Random) -> np.ndarray:
    """Each step averages the picture with a shifted copy and halves the shift, so four steps make a streak of 16."""
    angle = random.uniform(0, np.pi)
    shift = _between(random, 2.6, 15) * np.array([np.sin(angle), np.cos(angle)])
    for part in (1, 2, 4, 8):
        shifted = np.roll(pixels, np.rint(shift / part).astype(int), (0, 1))
        pixels = cv2.addWeighted(pixels, 0.5, shifted, 0.5, 0)
    edge = min(int(np.abs(shift).max()) * 2, min(pixels.shape[:2]) // 8)  # what rolled round from the other side
    return pixels[edge:, edge : pixels.shape[1] - edge]


def _dark(pixels: np.ndarray, random: Random) -> np.ndarray:
    return _lit(pixels, random.uniform(0.02, 0.5))


def _bright(pixels: np.ndarray, random: Random) -> np.ndarray:
    return _lit(pixels, _between(random, 1.7, 5))


def _noisy(pixels: np.ndarray, random: Random) -> np.ndarray:
    return _grainy(pixels, _between(random, 5, 40), random)


def _hazy(pixels: np.ndarray, random: Random) -> np.ndarray:
    """Some of the light is scattered evenly over the picture, as a veil between its own colour and grey."""
    clear, colour = random.uniform(0.1, 0.55), np.array(cv2.mean(pixels)[:3])
    veil = (colour + (colour.mean() - colour) * random.random() ** 2) * random.uniform(0.9, 1.4)
    return cv2.transform(pixels, np.column_stack([clear * np.eye(3), (1 - clear) * veil]))


def _broken_up(pixels: np.ndarray, random: Random) -> np.ndarray:
    """A bad signal: some lines are lost, the picture is made of blocks, or each row starts in the wrong place."""
    height, width = pixels.shape[:2]
    match random.integers(3):
        case 0:
            striped, period = pixels.copy(), random.choice([2, 2, 3, 5])
            lines = striped if random.random() < 0.7 else striped.swapaxes(0, 1)
            lines[random.integers(period) :: period] = 255 * random.random() ** 4
            return striped
        case 1:
            block = _between(random, 3, 20)
            small = cv2.resize(pixels, (int(width / block) + 1, int(height / block) + 1))
            return cv2.resize(small, (width, height), interpolation=cv2.INTER_NEAREST)
        case _:
            other_width = max(width + round(_between(random, 2, 40)) * random.choice([-1, 1]), 1)
            return np.resize(pixels, (height, other_width, 3))


def _wrong_scale(pixels: np.ndarray, random: Random) -> np.ndarray:
    return _zoomed(pixels, _between(random, 1.9, 4.5) ** random.choice([-1, 1]), random)


def _off_centre(pixels: np.ndarray, random: Random) -> np.ndarray:
    """Something plain fills one side of the view. It covers the plate, or the plate has slid away from it."""
    axis, backwards = random.integers(2, size=2)
    moved = _surface(pixels, random, contrast=_between(random, 0.1, 8))
    length = pixels.shape[axis]
    left = length - int(length * random.uniform(0.17, 0.85))
    first, last = ((slice(None),) * axis + (part,) for part in (slice(left), slice(length - left, None)))
    target, other_end = (first, last) if backwards else (last, first)
    moved[target] = pixels[other_end if random.random() < 0.6 else target]
    return moved


def _surface(like: np.ndarray, random: Random, contrast: float) -> np.ndarray:
    """Some other surface: any brightness, with grain of any size and direction, in colour or grey."""
    texture = np.zeros((1, 1), np.float32)
    roughness, stretch = random.uniform(0.5, 1.2), _between(random, 1 / 3, 3)
    for side in (4, 8, 16, 32, 64, 128, 256)[: random.integers(5, 8)]:
        size = max(int(side * min(stretch, 1)), 1), max(int(side / max(stretch, 1)), 1)
        texture = cv2.resize(texture, size) / roughness + random.standard_normal(size[::-1], np.float32)
    texture = cv2.resize(texture / texture.std(), (_NOISE_SIDE, _NOISE_SIDE))
    grey = cv2.convertScaleAbs(np.maximum(texture * contrast + 255 * random.random() ** 2, 0))
    tint = np.exp(random.normal(0, 0.3, 3) * random.integers(2))
    return _filled(_tinted(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), tint), like)


def _something_else(pixels: np.ndarray, random: Random) -> np.ndarray:
    return _surface(pixels, random, contrast=_between(random, 0.3, 60))


# By the cause that the check then gives. Each is named in inference/picture_reference.py.
FAULTS: dict[str, Callable[[np.ndarray, Random], np.ndarray]] = {
    "focus": _out_of_focus,
    "motion": _smeared,
    "dark": _dark,
    "bright": _bright,
    "noise": _noisy,
    "scale": _wrong_scale,
    "framing": _off_centre,
    "scene": _something_else,
    "haze": _hazy,
    "signal": _broken_up,
}


def with_patch(pixels: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """The picture with a smudge or a strange thing on it, and how much of each pixel that covers, from 0 to 1."""
    height, width = pixels.shape[:2]
    outline = np.zeros((64, 64), np.float32)
    for _ in range(random.integers(1, 3)):
        box = random.uniform(4, 60, 2).tolist(), random.uniform(14, 44, 2).tolist(), random.uniform(0, 180)
        cv2.fillConvexPoly(outline, cv2.boxPoints(box).astype(np.int32), 1)
    if random.random() < 0.5:
        patch = _something_else(pixels, random)
    else:
        opacity, side = random.uniform(0, 0.7), max(round(_between(random, 0.04, 0.25) * min(height, width)), 3)
        patch = _lit(cv2.blur(pixels, (side, side)), 1 - opacity, opacity * 255 * random.random() ** 2)
        outline = cv2.GaussianBlur(outline, (0, 0), random.uniform(0.5, 3))
    cover = cv2.resize(outline, (width, height))
    return cv2.blendLinear(patch, pixels, cover, 1 - cover), cover
