"""A small description of each image from which turned, mirrored and resized copies can be found.

A disc of the image is sampled on rings, and each ring is described by its Fourier coefficients. Turning the image
changes only their phases and mirroring conjugates them, so the magnitudes find candidates and the phases align them.
"""

from functools import cache

import cv2
import numpy as np

SIDE = 40  # of a thumbnail, which is squeezed to a square
_RINGS, _HARMONICS, _ANGLES = 8, 14, 180
_BATCH = 1024
_BURNT, _BRIGHT = 230, 170  # mean grey levels
_BLACK, _BLACK_SPREAD = 48, 20  # padding may have been brightened and compressed since


def thumbnail(grey: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def shadows(grey: np.ndarray) -> np.ndarray:
    """A thumbnail of the darkest tenth alone, which brightening leaves when it burns out the rest."""
    ceiling = np.searchsorted(np.bincount(grey.ravel()).cumsum(), 0.1 * grey.size)
    return thumbnail(cv2.LUT(grey, (255 - 4 * (ceiling - np.arange(256))).clip(0, 255).astype(np.uint8)))


def exposure(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which images are partly burnt out, and which are bright enough to be their originals."""
    means = thumbnails.reshape(len(thumbnails), -1).mean(1)
    return means > _BURNT, means > _BRIGHT


def has_black_corners(grey: np.ndarray) -> bool:
    """Whether the image may have been turned by a free angle and padded."""
    corners = grey.item(0, 0), grey.item(0, -1), grey.item(-1, 0), grey.item(-1, -1)
    return max(corners) < _BLACK and max(corners) - min(corners) < _BLACK_SPREAD


def inscribed_discs(sizes: np.ndarray) -> np.ndarray:
    """The largest true circle in each image, which a turn within the same canvas leaves whole.

    Like every disc here, it is given by its diameter as shares of the width and the height.
    """
    return sizes.min(1, keepdims=True) / sizes


def content_discs(thumbnails: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A circle as wide as the spread of each image's light, which padding a turned image with black leaves alone."""
    squares = ((np.arange(SIDE) + 0.5) / SIDE - 0.5) ** 2
    spreads = []
    for start in range(0, len(thumbnails), _BATCH):
        batch = thumbnails[start : start + _BATCH].astype(np.float32)
        light = np.minimum(batch, batch.mean((1, 2), keepdims=True) * 8) + 1e-3
        spreads.append(np.stack([light.sum(1) @ squares, light.sum(2) @ squares], 1) / light.sum((1, 2))[:, None])
    radius = np.sqrt((np.concatenate(spreads) * sizes**2).sum(1, keepdims=True))
    return 2 * radius / sizes


@cache
def _basis() -> np.ndarray:
    """The linear map from a thumbnail to its rings' coefficients, as interleaved real and imaginary columns."""
    y, x = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE * 2 - 1
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    step = 1 / (_RINGS + 1)
    basis = np.zeros((_HARMONICS, _RINGS, SIDE, SIDE), np.complex64)
    for ring in range(_RINGS):
        centre = (ring + 0.7) * step
        for harmonic in range(min(_HARMONICS, int(2.6 * (ring + 0.7)) + 1)):  # an inner ring has few pixels
            wave = np.exp(-(((radius - centre) / (0.6 * step)) ** 2) / 2 - 1j * harmonic * angle)
            # Removing the blurred image leaves the surface's own pattern, without the lighting.
            detail = [part - cv2.GaussianBlur(part, (0, 0), SIDE / 20) for part in (wave.real, wave.imag)]
            kernel = (detail[0] + 1j * detail[1]) * np.clip((1 - radius) / (0.7 * step), 0, 1)
            kernel -= np.abs(kernel) * kernel.sum() / np.abs(kernel).sum()
            basis[harmonic, ring] = kernel / np.linalg.norm(wave)
    return np.ascontiguousarray(basis.reshape(-1, SIDE * SIDE).T).view(np.float32)


def ring_coefficients(thumbnails: np.ndarray, discs: np.ndarray) -> np.ndarray:
    """Images x harmonics x rings, of length 1 for each image, so that brightness and contrast do not matter."""
    result = np.empty((len(thumbnails), _HARMONICS * _RINGS), np.complex64)
    for start in range(0, len(thumbnails), _BATCH):
        batch, scales = thumbnails[start : start + _BATCH].astype(np.float32), discs[start : start + _BATCH]
        if (scales != 1).any():
            batch = _zoom(scales[:, 1]) @ batch @ _zoom(scales[:, 0]).transpose(0, 2, 1)
        parts = batch.reshape(len(batch), -1) @ _basis()
        parts /= np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 0.1)  # a blank image stays near 0
        result[start : start + _BATCH] = parts.view(np.complex64)
    return result.reshape(-1, _HARMONICS, _RINGS)


def _zoom(scales: np.ndarray) -> np.ndarray:
    """Matrices that stretch the middle `scale` of an axis over all of it, by linear interpolation."""
    middle, pixels = (SIDE - 1) / 2, np.arange(SIDE, dtype=np.float32)
    positions = (pixels - middle) * scales[:, None].astype(np.float32) + middle
    return np.maximum(1 - np.abs(positions[:, :, None] - pixels), 0)


def invariants(coefficients: np.ndarray) -> np.ndarray:
    """Unit vectors that no turn or mirror changes, less what the dataset's images have in common."""
    features = np.abs(coefficients.reshape(len(coefficients), -1))[:, _basis()[:, ::2].any(0)]
    features -= features.mean(0)
    spread = features.std(0)
    features /= spread + spread.mean() / 2 + 1e-9
    features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-9
    return features


def align(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image and each of its row of others: the best correlation, and the turn and mirroring that give it."""
    turns = np.arange(_ANGLES) * (2 * np.pi / _ANGLES)
    phases = np.outer(np.arange(_HARMONICS), turns).astype(np.float32)
    waves = np.stack([np.cos(phases), -np.sin(phases)], 1).reshape(-1, _ANGLES)
    products = (np.einsum("phr,pkhr->pkh", side, second).reshape(-1, _HARMONICS) for side in (first.conj(), first))
    scores = np.hstack([np.ascontiguousarray(product).view(np.float32) @ waves for product in products])
    best = scores.argmax(1)
    return scores[np.arange(len(best)), best], turns[best % _ANGLES], best >= _ANGLES


def texture_agreement(
    thumbnails: np.ndarray,
    discs: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    turns: np.ndarray,
    mirrored: np.ndarray,
) -> np.ndarray:
    """For pairs of positions: how well the finest texture of their aligned thumbnails correlates, from -1 to 1.

    Faint texture counts as much as a strong edge, which the rings cannot offer and different plates often share.
    """
    cos, sin, mirror = np.cos(turns), np.sin(turns), np.where(mirrored, -1, 1)
    rotations = np.stack([cos, -sin * mirror, sin, cos * mirror], 1).reshape(-1, 2, 2)
    middle, pixels = (SIDE - 1) / 2, np.arange(SIDE, dtype=np.float32)
    inside = (np.hypot(pixels[:, None] - middle, pixels - middle) < middle - 3).astype(np.float32)
    narrow, wide = (np.exp(-((pixels[:, None] - pixels) ** 2) / (2 * sigma**2)) for sigma in (1, 2))
    narrow, wide = (blur * (blur > 1e-6) for blur in (narrow, wide))  # tiny numbers are slow to multiply
    narrow, wide = narrow / narrow.sum(1, keepdims=True), wide / wide.sum(1, keepdims=True)

    def textures(images: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        linear = discs[images][:, :, None] * rotation
        warps = np.dstack([linear, middle - linear.sum(2) * middle])
        views, flags = thumbnails[images].astype(np.float32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for view, warp in zip(views, warps, strict=True):
            view[:] = cv2.warpAffine(view, warp, (SIDE, SIDE), flags=flags)
        detail = views - narrow @ views @ narrow.T
        texture = (detail * inside / np.sqrt(wide @ detail**2 @ wide.T + 0.5)).reshape(len(views), -1)
        return texture / (np.linalg.norm(texture, axis=1, keepdims=True) + 1e-6)

    firsts, rows = np.unique(pairs[0], return_inverse=True)
    return np.einsum("ij,ij->i", textures(firsts, np.eye(2))[rows], textures(pairs[1], rotations))
