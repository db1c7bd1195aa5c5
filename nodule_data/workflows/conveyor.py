"""A synthetic conveyor: pictures of plates pass a shaking camera at a changing speed, with stops and uneven gaps."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from nodule_data.inference.inputs import Size

FPS = 25

_SHAKE = 2  # pixels


def conveyor(
    plates: Iterable[np.ndarray], view: Size, seed: int = 0, speeds: tuple[float, float] = (0.03, 0.08)
) -> Iterator[np.ndarray]:
    """Frames of the size `view`. It starts and ends empty. `speeds` are shares of its width, a frame."""
    rng, (width, height) = np.random.default_rng(seed), view
    pattern = cv2.resize(rng.normal(45, 4, (height // 16 + 1, width // 16 + 1, 3)), view).astype(np.uint8)
    belt, noise = np.hstack([pattern, pattern]), rng.integers(0, 4, (height + 64, width, 3), np.uint8)
    on_belt: deque[tuple[int, np.ndarray]] = deque()  # each with its place along the belt
    travelled, free_from = 0, round(1.2 * width)

    def frame() -> np.ndarray:
        x, y = rng.integers(-_SHAKE, _SHAKE + 1, 2) + np.array((travelled, 0))
        pixels = belt[:, x % width :][:, :width].copy()
        for place, plate in on_belt:
            _paste(pixels, plate, place - x, (height - len(plate)) // 2 + y)
        return cv2.add(pixels, noise[rng.integers(64) :][:height])

    for plate in chain(plates, [None]):
        if plate is not None:
            on_belt.append((free_from, plate))
            free_from += plate.shape[1] + round(rng.uniform(0.15, 1.2) * width)
        speed = rng.uniform(*speeds) * width
        while travelled < free_from - (0 if plate is None else 1.1 * width):
            for _ in range(rng.integers(FPS // 5, 2 * FPS) if rng.random() < 0.005 else 1):  # a stop
                yield frame()
            travelled += round(speed * rng.uniform(0.8, 1.2))
            while on_belt and on_belt[0][0] + on_belt[0][1].shape[1] < travelled - _SHAKE:
                on_belt.popleft()


def _paste(pixels: np.ndarray, plate: np.ndarray, left: int, top: int) -> None:
    target = pixels[max(top, 0) : max(top + len(plate), 0), max(left, 0) : max(left + plate.shape[1], 0)]
    target[:] = plate[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]


def write_video(path: Path, frames: Iterable[np.ndarray], size: Size) -> Path:
    """BGR frames as Motion JPEG, in a file that ends in .avi."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), FPS, size)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path
