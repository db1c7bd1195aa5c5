"""Copies of images as people and augmenting tools make them. Pillow draws them, where the search uses OpenCV."""

import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageEnhance

Edit = Callable[[Image.Image, random.Random], Image.Image]
_T = Image.Transpose


def _resize(image: Image.Image, rng: random.Random) -> Image.Image:
    scale = rng.choice([0.5, 0.64, 0.75, 0.9, 1.28, 2])
    return image.resize((round(image.width * scale), round(image.height * scale)), rng.choice([2, 3, 1]))


def _brighten(image: Image.Image, rng: random.Random) -> Image.Image:
    if rng.random() < 0.5:
        return ImageEnhance.Brightness(image).enhance(rng.choice([0.8, 1.1, 1.2]))
    shift = rng.choice([-15, 10, 20])
    return image.point(lambda value: value + shift)


def _rotate(image: Image.Image, rng: random.Random, expand: bool = False) -> Image.Image:
    angle = rng.choice([rng.uniform(2, 15), rng.uniform(15, 45), rng.uniform(45, 180)]) * rng.choice([-1, 1])
    return image.rotate(angle, rng.choice([Image.Resampling.NEAREST, Image.Resampling.BILINEAR]), expand)


def _several(image: Image.Image, rng: random.Random) -> Image.Image:
    for kind in ("flipped", "brighter", rng.choice(["quarter turn", "rotated"]), "resized"):
        image = EDITS[kind](image, rng)
    return image


EDITS: dict[str, Edit] = {
    "re-encoded": lambda image, rng: image,
    "resized": _resize,
    "stretched": lambda image, rng: image.resize(rng.choice([(416, 416), (640, 640), (400, 300)])),
    "brighter": _brighten,
    "flipped": lambda image, rng: image.transpose(rng.choice([_T.FLIP_LEFT_RIGHT, _T.FLIP_TOP_BOTTOM, _T.TRANSPOSE])),
    "quarter turn": lambda image, rng: image.transpose(rng.choice([_T.ROTATE_90, _T.ROTATE_180, _T.ROTATE_270])),
    "rotated": _rotate,
    "rotated, larger canvas": lambda image, rng: _rotate(image, rng, expand=True),
    "several": _several,
}


def save_copy(image: Image.Image, kind: str, path: Path, rng: random.Random) -> tuple[int, int]:
    """Write an edited copy as a JPEG, and return its size."""
    copy = EDITS[kind](image, rng)
    copy.save(path, quality=rng.choice([50, 60, 75, 90] if kind == "re-encoded" else [75, 85, 95]))
    return copy.size
