"""A signature is too small to know every copy by. But it is enough to tell that most images are not copies."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import compress

import cv2
import numpy as np

from nodule_data.curation.duplicates.signatures import SIDE, picture_of

_CROPS = (1, 1), (0.87, 0.87), (0.75, 1), (1, 0.75), (0.77, 0.77), (0.68, 0.68), (0.6, 0.6)  # width and height
_SHIFT, _STEP = 2, 1  # pixels: how far a view may leave the picture, and how far apart the views are
_TURNS, _TURNED_ZOOMS = 48, (1, 1.2, 1.4)  # a turned copy may have a larger canvas
_FINE, _COARSE = 0.6, 1.5  # the blurs whose difference is texture
_CHANCE = 0.95
_FLAT = 4  # grey levels: the most that a bar of padding varies


def not_ruled_out(absent: Mapping[bytes, float], new: Collection[bytes], unrelated: Sequence[bytes]) -> set[bytes]:
    """The `new` signatures that may be a crop, a shift or a turn of an `absent` one.

    Plates under one camera all look alike, so a new one is measured against `unrelated` ones. Each absent signature
    comes with the share of those that it may take for its copies.
    """
    left = list(new)
    textures, others, (xs, ys) = _textures_of(left), _textures_of(unrelated), _views()
    for signature, share in absent.items():
        if not left:
            break
        views = cv2.remap(picture_of(signature), xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        views = _textures(views.reshape(-1, SIDE, SIDE))
        # One half of the unrelated pictures shows what each view gives by chance, and the other half sets the limit.
        chance = np.quantile(_likeness(others[::2], views), _CHANCE, axis=0)
        limit = np.quantile((_likeness(others[1::2], views) - chance).max(1), 1 - share)
        ruled_out = (_likeness(textures, views) - chance).max(1) < limit
        left, textures = list(compress(left, ruled_out)), textures[ruled_out]
    return set(new).difference(left)


def _likeness(textures: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Correlations, on Fisher's scale: there the step from 0.90 to 0.99 is as large as it should be."""
    return np.arctanh((textures @ views.T).clip(-0.999, 0.999))


@cache
def _views() -> tuple[np.ndarray, np.ndarray]:
    """The x and the y in a picture of every pixel of every view, with a row for each view."""
    middle, warps = (SIDE - 1) / 2, []
    for width, height in _CROPS:
        reach = [max((1 - share) * SIDE / 2, _SHIFT * (width == height == 1)) for share in (width, height)]
        lefts, tops = (np.linspace(-far, far, 2 * round(far / _STEP) + 1) for far in reach)
        warps += [[[width, 0, left], [0, height, top]] for left in lefts for top in tops]
    for turn in np.arange(_TURNS) * 2 * math.pi / _TURNS:
        for zoom in _TURNED_ZOOMS:
            cos, sin = zoom * math.cos(turn), zoom * math.sin(turn)
            warps += [[[cos, -sin * mirror, 0], [sin, cos * mirror, 0]] for mirror in (1, -1)]
    y, x = np.mgrid[:SIDE, :SIDE].reshape(2, -1) - middle
    places = (np.array(warps) @ np.stack([x, y, np.ones_like(x)]) + middle).astype(np.float32)
    return places[:, 0].copy(), places[:, 1].copy()


def _without_bars(picture: np.ndarray) -> np.ndarray:
    rows, columns = (np.flatnonzero(np.ptp(picture, axis=axis) > _FLAT) for axis in (1, 0))
    if len(rows) < 3 or len(columns) < 3:
        return picture
    inner = [slice(lines[0] + (lines[0] > 0), lines[-1] + (lines[-1] == SIDE - 1)) for lines in (rows, columns)]
    return cv2.resize(picture[inner[0], inner[1]], (SIDE, SIDE))


def _textures_of(signatures: Sequence[bytes]) -> np.ndarray:
    pictures = [_without_bars(picture_of(signature)) for signature in signatures]
    return _textures(np.array(pictures, np.float32).reshape(-1, SIDE, SIDE))


def _textures(pictures: np.ndarray) -> np.ndarray:
    """Unit vectors of the pictures less their lighting, in which faint parts are as strong as clear ones."""
    detail = _blur(pictures, _FINE) - _blur(pictures, _COARSE)
    texture = (detail / np.sqrt(_blur(detail * detail, _COARSE) + 0.3)).reshape(-1, SIDE * SIDE)
    return texture / (np.linalg.norm(texture, axis=1, keepdims=True) + 1e-6)


def _blur(pictures: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-((np.arange(SIDE)[:, None] - np.arange(SIDE)) ** 2) / (2 * sigma**2)).round(5)
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return weights @ pictures @ weights.T
