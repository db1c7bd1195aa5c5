"""Synthetic copper cathode plates with exact labels, for trying the tool without data."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from nodule_data.converters.labelme.writer import encode
from nodule_data.dataset.model import Box, Origin, Sample
from nodule_data.system.output import StrPath
from nodule_data.system.parallel import map_threads

LABEL = "nodule"
MAX_NODULES = 150
_COPPER_BGR = np.array([78, 118, 190], np.float32)
_PATINA_BGR = np.array([95, 110, 80], np.float32)


def generate_plates(out: StrPath, count: int, seed: int = 0, size: tuple[int, int] = (512, 384)) -> Path:
    """Write `count` plates as JPEG and Labelme files into the folder `out`."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    map_threads(partial(_write_plate, folder, seed, size), range(count), "Generating plates")
    return folder


def _write_plate(folder: Path, seed: int, size: tuple[int, int], index: int) -> None:
    pixels, boxes = draw_plate(np.random.default_rng([seed, index]), *size)
    name = f"plate_{index:04d}.jpg"
    sample = Sample(name, str(folder / name), *size, Origin(str(folder), name, "labelme"), tuple(boxes))
    (folder / name).write_bytes(bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])[1]))
    (folder / name).with_suffix(".json").write_bytes(encode(sample, name))


def draw_plate(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, list[Box]]:
    """One plate in BGR, and a box for each nodule."""
    shade = 1 + 0.05 * _noise(rng, width, height, 48, 48) + 0.035 * _noise(rng, width, height, 3, 60)
    shade += 0.04 * _noise(rng, width, height, 2, 2)
    for _ in range(rng.integers(2, 9)):
        shade += _streak(rng, width, height)
    boxes = _add_nodules(rng, shade)
    pixels = shade[..., None] * (_COPPER_BGR * rng.uniform(0.9, 1.1, 3).astype(np.float32))
    for _ in range(rng.integers(1, 10)):
        _add_stain(rng, pixels)
    # A lamp somewhere above the plate.
    ys, xs = np.ogrid[:height, :width]
    distance = ((xs / width - rng.uniform(0, 1)) ** 2 + (ys / height - rng.uniform(0, 1)) ** 2).astype(np.float32)
    pixels *= (rng.uniform(0.9, 1.15) / (1 + rng.uniform(0.3, 1.1) * distance))[..., None]
    pixels = cv2.GaussianBlur(pixels, (3, 3), 0.6) + 2.5 * rng.standard_normal(pixels.shape, np.float32)
    return pixels.clip(0, 255).astype(np.uint8), boxes


def _noise(rng: np.random.Generator, width: int, height: int, grain_x: int, grain_y: int) -> np.ndarray:
    coarse = rng.standard_normal((height // grain_y + 2, width // grain_x + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _streak(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Electrolyte that ran down the plate."""
    layer = np.zeros((height, width), np.float32)
    x, y = int(rng.integers(width)), int(rng.integers(height))
    end = (x + int(rng.normal(0, 8)), y + int(rng.uniform(0.15, 0.7) * height))
    cv2.line(layer, (x, y), end, float(rng.uniform(-0.3, 0.25)), int(rng.integers(1, 6)))
    return cv2.GaussianBlur(layer, (7, 7), 1.5)


def _add_stain(rng: np.random.Generator, pixels: np.ndarray) -> None:
    """A flat blotch: it may have a nodule's size, but not its shading."""
    height, width = pixels.shape[:2]
    ys, xs = np.ogrid[:height, :width]
    radius_x = rng.choice([rng.uniform(3, 8), rng.uniform(10, 40)])
    reach = ((xs - rng.uniform(0, width)) / radius_x) ** 2
    reach = reach + ((ys - rng.uniform(0, height)) / (radius_x * rng.uniform(0.7, 1.8))) ** 2
    inside = reach < 3
    cover = (rng.uniform(0.25, 0.6) * np.exp(-(reach[inside] ** 2)))[:, None]
    pixels[inside] += cover * (_PATINA_BGR * rng.uniform(0.4, 1.1) - pixels[inside])


def _add_nodules(rng: np.random.Generator, shade: np.ndarray) -> list[Box]:
    """Domes lit from one side, some in clusters and some barely raised."""
    height, width = shade.shape
    wanted = 0 if rng.random() < 0.08 else int((MAX_NODULES + 1) * rng.random() ** 1.6)
    angle = rng.uniform(0, 2 * np.pi)
    light_x, light_y = np.cos(angle), np.sin(angle)
    clusters = rng.uniform(0, 1, (3, 2)) * (width, height)
    placed = np.empty((0, 3))
    boxes: list[Box] = []
    for _ in range(4 * wanted):
        radius = float(np.clip(rng.lognormal(1.75, 0.33), 3, 14))
        clustered = rng.random() < 0.4
        x, y = rng.normal(clusters[rng.choice(3)], 35) if clustered else rng.uniform(0, 1, 2) * (width, height)
        rx, ry = radius * rng.uniform(0.85, 1.15, 2)
        crowded = (np.hypot(placed[:, 0] - x, placed[:, 1] - y) < 0.8 * (placed[:, 2] + radius)).any()
        if len(boxes) == wanted or crowded or not (rx <= x <= width - rx and ry <= y <= height - ry):
            continue
        rows = slice(max(int(y - 2 * ry), 0), min(int(y + 2 * ry) + 1, height))
        columns = slice(max(int(x - 2 * rx), 0), min(int(x + 2 * rx) + 1, width))
        ys, xs = np.ogrid[rows, columns]
        u, v = (xs + 0.5 - x) / rx, (ys + 0.5 - y) / ry
        inside = np.clip((1 - np.hypot(u, v)) * radius + 0.5, 0, 1)
        facing = 0.65 * (u * light_x + v * light_y) + 0.76 * np.sqrt(np.clip(1 - u * u - v * v, 0, 1))
        dome = 0.9 * (facing - 0.6) + 0.7 * np.clip(facing, 0, 1) ** 24
        shadow = -0.4 * np.exp(-(((u + 0.45 * light_x) ** 2 + (v + 0.45 * light_y) ** 2) ** 2))
        relief = rng.uniform(0.1, 0.3) if rng.random() < 0.12 else rng.uniform(0.45, 1.0)
        shade[rows, columns] *= 1 + relief * (inside * dome + (1 - inside) * shadow)
        placed = np.vstack([placed, (x, y, radius)])
        x0, y0, x1, y1 = (round(float(value), 1) for value in (x - rx, y - ry, x + rx, y + ry))
        boxes.append(Box(LABEL, (x0, y0, x1, y1), len(boxes)))
    return boxes
