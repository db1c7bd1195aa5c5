"""A mask file as one number a pixel, and its connected regions."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from nodule_data.dataset.headers import image_bytes, read_header
from nodule_data.dataset.masks import encode_mask
from nodule_data.dataset.model import Shape
from nodule_data.system.findings import NoduleError

_FLAT = 0.8  # in a mask, at least this share of the pixels equal their neighbour
_FEW_VALUES = 32
_ROWS_CHECKED = 64
_STRAY_PIXELS = 8  # that resizing or JPEG may leave away from an edge
_NEAR = np.ones((7, 7), np.uint8)


class Mask(NamedTuple):
    values: np.ndarray
    kind: str  # "grey", "palette", or "colour", whose values are 0xRRGGBB
    palette: list[int]  # 0xRRGGBB by value

    @property
    def is_flat(self) -> bool:
        """A photograph has many values, and few neighbours that are equal."""
        rows = self.values[:: 1 + len(self.values) // _ROWS_CHECKED]
        same = int(np.count_nonzero(rows[:, 1:] == rows[:, :-1]))
        return same >= _FLAT * rows[:, 1:].size or len(np.unique(rows)) <= _FEW_VALUES

    def used_values(self) -> list[int]:
        values = self.values[self.values != 0]
        if not len(values) or values.min() == values.max():
            return list(map(int, values[:1]))
        return list(map(int, np.flatnonzero(np.bincount(values)) if values.dtype == np.uint8 else np.unique(values)))


def _packed(rgb: np.ndarray) -> np.ndarray:
    wide = rgb.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def load_mask(path: str) -> Mask:
    data = image_bytes(path)
    header = read_header(path, data, whole=False)
    try:
        image = Image.open(io.BytesIO(data), formats=[header.codec])
        image.load()
        return _as_mask(image)
    except (OSError, ValueError, SyntaxError) as error:
        raise NoduleError(f"{path}: the mask cannot be read ({error}). Replace it or remove it.") from None


def _as_mask(image: Image.Image) -> Mask:
    if image.mode == "P":
        values, colours = np.asarray(image), np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
        used = colours[: int(values.max()) + 1]
        # A program that saves space may give any picture a palette, in any order.
        if len(used) > values.max() and np.ptp(used, axis=1).any() and used[1:].any(axis=1).all():
            return Mask(values, "palette", _packed(colours).tolist())
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image)).clip(0, 2**16 - 1).round().astype(np.uint16)
        return Mask((values >> 8).astype(np.uint8) if values.max() == 2**16 - 1 else values, "grey", [])
    if image.mode in ("1", "L") or image.format == "JPEG":
        return Mask(np.asarray(image if image.mode == "L" else image.convert("L")), "grey", [])
    rgba = np.asarray(image.convert("RGBA"))
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() < 255:  # drawn on a clear layer, perhaps in black
        rgb = rgb * (alpha > 127)[..., None]
        if not rgb.any():
            return Mask(np.ascontiguousarray(alpha), "grey", [])
    if (rgb[..., 0] == rgb[..., 1]).all() and (rgb[..., 1] == rgb[..., 2]).all():
        return Mask(np.ascontiguousarray(rgb[..., 0]), "grey", [])
    return Mask(_packed(rgb), "colour", [])


def over_half(values: np.ndarray, peak: int) -> tuple[np.ndarray, bool]:
    """The defect in a mask with soft edges, and whether it is cut at a quarter instead, to keep a fainter mark."""
    half = 127 if peak > 127 else peak // 2
    inside, marked = values > half, values > half // 2
    if np.count_nonzero(marked) > np.count_nonzero(inside) + _STRAY_PIXELS:
        away = marked > cv2.dilate(inside.view(np.uint8), _NEAR)
        if np.count_nonzero(away) > _STRAY_PIXELS:
            return marked, True
    return inside, False


def regions(inside: np.ndarray) -> Iterator[Shape]:
    """The connected regions of a boolean picture. Pixels that touch at a corner are connected."""
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    if not width:
        return
    window = np.ascontiguousarray(inside[top : top + height, left : left + width]).view(np.uint8)
    count, numbers = cv2.connectedComponents(window)
    places = [[0, 0, width, height]]
    if count > 2:  # measuring takes longer than counting
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(window)
        places = stats[1:, :4].tolist()
    for number, (x, y, w, h) in sorted(enumerate(places, 1), key=lambda region: region[1]):
        corners = (float(left + x), float(top + y)), (float(left + x + w - 1), float(top + y + h - 1))
        yield Shape("mask", corners, encode_mask(numbers[y : y + h, x : x + w] == number))
