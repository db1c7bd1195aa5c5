"""Copies of images as people and augmenting tools make them. Pillow draws them, where the search uses OpenCV."""

import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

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


def _letterbox(image: Image.Image, rng: random.Random) -> Image.Image:
    side = rng.choice([416, 640])
    canvas = (side, side * 3 // 4) if image.width == image.height else (side, side)
    if is_strip(*image.size):  # in a square, it would be a few pixels high
        canvas = image.width // 2, image.height
    shade = rng.choice([114, 114, 0, 255])
    place = rng.choice([(0.5, 0.5), (0.5, 0.5), (0, 0)])
    return ImageOps.pad(image, canvas, color=(shade,) * len(image.getbands()), centering=place)


def _stamp(image: Image.Image, rng: random.Random) -> Image.Image:
    """A camera's clock in a corner, on a black bar or without."""
    stamped, height = image.copy(), max(9, round(min(image.size) * rng.uniform(0.03, 0.06)))
    text = f"2024-05-{rng.randint(10, 28)} {rng.randint(10, 23)}:{rng.randint(10, 59)}:{rng.randint(10, 59)}"
    draw, font = ImageDraw.Draw(stamped), ImageFont.load_default(height)
    x = rng.choice([height // 2, image.width - draw.textlength(text, font) - height // 2])
    y = rng.choice([height // 3, image.height - height * 3 // 2])
    if rng.random() < 0.4:
        draw.rectangle(draw.textbbox((x, y), text, font), "black")
    draw.text((x, y), text, rng.choice(["white", "yellow"]), font)
    return stamped


def _crop(image: Image.Image, rng: random.Random) -> Image.Image:
    """From 75% to 95% of the area is left, anywhere and in any shape. Half are enlarged to the old size."""
    kept, across = rng.choice([0.75, rng.uniform(0.75, 0.95)]), rng.choice([0.5, rng.random()])
    width, height = round(image.width * kept**across), round(image.height * kept ** (1 - across))
    x, y = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    cropped = image.crop((x, y, x + width, y + height))
    return cropped.resize(image.size, Image.Resampling.BILINEAR) if rng.random() < 0.5 else cropped


def _shift(image: Image.Image, rng: random.Random) -> Image.Image:
    """By 10% one way and up to 10% the other. The gap is black, grey or a reflection."""
    shares = rng.sample([rng.choice([-0.1, 0.1]), rng.uniform(-0.1, 0.1)], 2)
    dx, dy = (round(share * side) for share, side in zip(shares, image.size, strict=True))
    pixels = np.asarray(image)
    gaps = [(max(dy, 0), max(-dy, 0)), (max(dx, 0), max(-dx, 0)), (0, 0)][: pixels.ndim]
    shade = rng.choice([0, 114, None])
    padded = np.pad(pixels, gaps, "reflect") if shade is None else np.pad(pixels, gaps, constant_values=shade)
    return Image.fromarray(padded[max(-dy, 0) :, max(-dx, 0) :][: image.height, : image.width])


def _next_frame(image: Image.Image, rng: random.Random) -> Image.Image:
    """What a camera that drifts sees a moment later: moved by up to 4%, with new sensor noise."""
    dx, dy = (rng.uniform(0, 0.04) * side for side in image.size)
    width, height = round(image.width * 0.95), round(image.height * 0.95)
    moved = image.transform((width, height), Image.Transform.AFFINE, (1, 0, dx, 0, 1, dy), Image.Resampling.BICUBIC)
    pixels = np.asarray(moved, np.float32) * rng.uniform(0.97, 1.03)
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 2, pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def is_strip(width: int, height: int) -> bool:
    return width > 4 * height


WHOLE_EDITS: dict[str, Edit] = {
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
# These change the frame, or add something to the picture.
FRAME_EDITS: dict[str, Edit] = {
    "letterboxed": _letterbox,
    "stamped": _stamp,
    "cropped": _crop,
    "shifted": _shift,
    "next frame": _next_frame,
}
EDITS = WHOLE_EDITS | FRAME_EDITS


def save_copy(image: Image.Image, kind: str, path: Path, rng: random.Random) -> tuple[int, int]:
    """Write an edited copy as a JPEG, and return its size."""
    copy = EDITS[kind](image, rng)
    copy.save(path, quality=rng.choice([50, 60, 75, 90] if kind == "re-encoded" else [75, 85, 95]))
    return copy.size
