"""Ways in which a camera, a lamp or a cable spoils a picture. They share no code with training's, on purpose."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.harness import DATA
from nodule_data.dataset.pixels import load_file

Random = np.random.Generator


class Spoiler(NamedTuple):
    name: str
    spoil: Callable[..., np.ndarray]  # RGB bytes, a strength and a generator, to RGB bytes
    strengths: Sequence[object]


def _sensed(light: np.ndarray, random: Random, noise: float = 1.0) -> np.ndarray:
    """The sensor adds its noise after the lens, so a blurred picture is not a smooth one."""
    grain = random.standard_normal((*light.shape[:2], 1), np.float32) * noise
    return np.clip(light + grain + 0.5, 0, 255).astype(np.uint8)


def dead_camera(pixels: np.ndarray, kind: str, random: Random) -> np.ndarray:
    height, width = pixels.shape[:2]
    picture = np.zeros_like(pixels)
    match kind:
        case "capped":
            return _sensed(picture + np.float32(6), random, 4)
        case "hot pixel":
            picture[random.integers(height), random.integers(width)] = 255
        case "clock":
            cv2.putText(picture, "2027-01-04 13:05:59", (8, height // 14), 0, width / 1100, (255, 255, 255), 2)
        case "no signal":
            picture[..., 2] = 255
            cv2.putText(picture, "NO SIGNAL", (width // 3, height // 2), 0, width / 640, (255, 255, 255), 2)
        case "noise":
            return random.integers(0, 256, pixels.shape, np.uint8)
        case "1x1":
            return pixels[:1, :1].copy()
        case _:
            picture[:] = int(kind.removeprefix("flat "))
    return picture


def _lens(pixels: np.ndarray, kernel: np.ndarray, random: Random) -> np.ndarray:
    return _sensed(cv2.filter2D(pixels, cv2.CV_32F, kernel / kernel.sum()), random)


def defocus(pixels: np.ndarray, sigma: int, random: Random) -> np.ndarray:
    """A lens out of focus spreads a point over a disc. Its radius is twice the sigma."""
    y, x = np.ogrid[-2 * sigma : 2 * sigma + 1, -2 * sigma : 2 * sigma + 1]
    return _lens(pixels, (np.hypot(x, y) <= 2 * sigma).astype(np.float32), random)


def motion(pixels: np.ndarray, length: int, random: Random) -> np.ndarray:
    kernel, angle = np.zeros((length, length), np.float32), random.uniform(0, np.pi)
    along = np.linspace(-0.5, 0.5, 8 * length) * (length - 1)
    y, x = (np.rint(length // 2 + along * part).astype(int) for part in (np.sin(angle), np.cos(angle)))
    np.add.at(kernel, (y, x), 1)
    return _lens(pixels, kernel, random)


def lamp(pixels: np.ndarray, share: float, random: Random) -> np.ndarray:
    return _sensed(pixels * np.float32(share), random)


def grain(pixels: np.ndarray, sigma: float, random: Random) -> np.ndarray:
    return _sensed(pixels.astype(np.float32), random, sigma)


def dirty_lens(pixels: np.ndarray, share: float, random: Random) -> np.ndarray:
    """Grease and dust over `share` of the picture: they scatter the light and take some of it."""
    size = pixels.shape[1::-1]
    field = cv2.resize(random.random((4, 5), np.float32), size, interpolation=cv2.INTER_CUBIC)
    cover = np.clip((field - np.quantile(field[::8, ::8], 1 - share)) * 8 + 0.5, 0, 1)[..., None]
    scattered = cv2.resize(cv2.resize(pixels, (12, 9), interpolation=cv2.INTER_AREA), size, interpolation=2)
    dirt = scattered * np.float32(0.55) + np.array([30, 26, 20], np.float32)
    return _sensed(pixels + (dirt - pixels) * cover, random)


def fog(pixels: np.ndarray, contrast: float, random: Random) -> np.ndarray:
    """The mean colour stays, so the exposure looks right."""
    mean = pixels.mean((0, 1), dtype=np.float64).astype(np.float32)
    return _sensed(mean + (pixels - mean) * contrast, random)


def bad_signal(pixels: np.ndarray, kind: str, random: Random) -> np.ndarray:
    height, width = pixels.shape[:2]
    match kind:
        case "one field":
            return pixels * (np.arange(height, dtype=np.uint8) % 2)[:, None, None]
        case "blocks":
            return pixels[::8, ::8].repeat(8, 0).repeat(8, 1)[:height, :width].copy()
        case _:  # rows are padded by 4 pixels, and the reader does not know
            return np.pad(pixels, [(0, 0), (0, 4), (0, 0)]).ravel()[: pixels.size].reshape(pixels.shape)


def bump(pixels: np.ndarray, share: float, random: Random) -> np.ndarray:
    """The view moves by `share` of its side and tilts. A dark, rough conveyor comes into it."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-8, 8), 1)
    axis = random.integers(2)
    matrix[axis, 2] += random.choice([-1, 1]) * share * (width, height)[axis]
    conveyor = _sensed(np.full(pixels.shape, random.uniform(15, 70), np.float32), random, 3)
    return cv2.warpAffine(pixels, matrix, (width, height), conveyor, borderMode=cv2.BORDER_TRANSPARENT)


def wrong_scale(pixels: np.ndarray, kind: str, random: Random) -> np.ndarray:
    height, width = pixels.shape[:2]
    match kind:
        case "4 times as wide":
            return np.hstack([pixels, pixels[:, ::-1]] * 2)
        case "4 times the pixels each way":
            return cv2.resize(pixels, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
        case "a quarter of them":
            return cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        case "3 times as near":
            middle = pixels[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3]
            return _sensed(cv2.resize(middle, (width, height), interpolation=cv2.INTER_CUBIC), random)
        case _:
            small = cv2.resize(pixels, (width // 3, height // 3), interpolation=cv2.INTER_AREA)
            return np.pad(small, [(height // 3,) * 2, (width // 3,) * 2, (0, 0)], "symmetric")


def lost_rows(pixels: np.ndarray, share: float, random: Random) -> np.ndarray:
    """What a decoder that does not complain makes of a cut-off frame: grey or black from some row down."""
    picture = pixels.copy()
    picture[round(len(picture) * (1 - share)) :] = random.choice([0, 128])
    return picture


def damaged_file(pixels: np.ndarray, kind: str, random: Random) -> np.ndarray:
    """As the product reads it, which raises if it notices. A copy under way has its full length, and ends in zeros."""
    damage, extension = kind.split()
    data = cv2.imencode(extension, pixels[..., ::-1])[1].tobytes()
    start = int(len(data) * random.uniform(0.25, 0.5))
    rest = data[start + len(data) // 3 :] if damage == "gap" else bytes(len(data) - start)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"plate{extension}")).write_bytes(data[:start] + rest)
        return load_file(file)[0]


@cache
def _strangers() -> list[np.ndarray]:
    """Photographs of surfaces that none of the models has seen."""
    tiles = sorted((DATA / "magnetic-tile").rglob("*.jpg"))[::40]
    copper = [cv2.imread(str(file), cv2.IMREAD_REDUCED_COLOR_4) for file in sorted((DATA / "copper").glob("*.JPG"))]
    return [image[..., ::-1] for image in [*(cv2.imread(str(file)) for file in tiles), *copper * 4]]


def strange_defect(pixels: np.ndarray, share: float, random: Random) -> np.ndarray:
    """An oval of another surface over `share` of the picture, near its middle."""
    height, width = pixels.shape[:2]
    stranger = _strangers()[random.integers(len(_strangers()))]
    centre, radii = random.uniform(0.35, 0.65, 2) * (width, height), np.sqrt(share / np.pi) * np.array([width, height])
    y, x = np.ogrid[:height, :width]
    inside = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < 1
    more = [(0, max(side - has, 0)) for side, has in zip(pixels.shape, stranger.shape, strict=True)]
    return np.where(inside[..., None], np.pad(stranger, more, "symmetric")[:height, :width], pixels)


_DEAD = ("capped", "hot pixel", "clock", "flat 16", "flat 128", "flat 235", "no signal", "noise", "1x1")
_SCALES = ("4 times as wide", "4 times the pixels each way", "a quarter of them", "3 times as near", "3 times as far")
SPOILERS = (
    Spoiler("Dead camera", dead_camera, _DEAD),
    Spoiler("Out of focus", defocus, (1, 2, 3, 6)),
    Spoiler("Motion", motion, (7, 15, 25)),
    Spoiler("Weak lamp", lamp, (0.5, 0.3, 0.15, 0.05)),
    Spoiler("Too much light", lamp, (1.6, 2.5, 4)),
    Spoiler("Noise", grain, (8, 16, 32)),
    Spoiler("Dirty lens", dirty_lens, (0.15, 0.3, 0.6)),
    Spoiler("Fog", fog, (0.5, 0.25)),
    Spoiler("Bad signal", bad_signal, ("one field", "blocks", "wrong stride")),
    Spoiler("Bumped camera", bump, (0.15, 0.3, 0.5)),
    Spoiler("Wrong scale", wrong_scale, _SCALES),
    Spoiler("Lost rows", lost_rows, (0.2, 0.5, 0.8)),
    Spoiler("Damaged file", damaged_file, ("gap .jpg", "unfinished .tif", "unfinished .bmp")),
    Spoiler("Strange defect", strange_defect, (0.1, 0.2, 0.4)),
)


def another_day(pixels: np.ndarray, random: Random) -> np.ndarray:
    """No fault: the lamp is up to 15% off and a little warmer or colder, the plate lies 2% aside, and it is a JPEG."""
    height, width = pixels.shape[:2]
    top, left = (random.uniform(0, 0.02, 2) * (height, width)).astype(int)
    tint = 1 + random.uniform(-0.03, 0.03) * np.array([1, 0, -1]) * (np.ptp(pixels[::8, ::8], axis=2).max() > 0)
    lit = _sensed(pixels[top:, left:] * (tint * random.uniform(0.85, 1.15)).astype(np.float32), random, 0.5)
    return cv2.imdecode(cv2.imencode(".jpg", lit, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)
