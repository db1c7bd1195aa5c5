"""A stand-in model that finds red marks (`nodule`) and green ones (`pit`) wherever they are, and plates for it."""

import cv2
import numpy as np

from nodule_data.dataset.grades import ANY_DEFECT_FAILS
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor

RED, GREEN = (255, 0, 0), (0, 255, 0)


def mark_model(size=192):
    def forward(images):
        rows = [[0] * 6]
        for label in (0, 1):
            marked = (images[0, ..., label] > 190) & (images[0, ..., 2] < 80)
            for x, y, width, height, area in cv2.connectedComponentsWithStats(marked.astype(np.uint8))[2][1:]:
                rows.append([x, y, x + width, y + height, *(0.95 * (area > 12) * np.eye(2)[label])])
        return np.array([rows], np.float32)

    return Predictor(ModelCard(("nodule", "pit"), size, conf=0.5, grades=ANY_DEFECT_FAILS), forward)


def marked(count=0, seed=0, size=(192, 144), boxes=()):
    """RGB pixels of mottled metal with `count` small red marks, and a mark for each (x0, y0, x1, y1, colour)."""
    grain = np.random.default_rng([count, seed]).integers(110, 170, (size[1] // 4, size[0] // 4, 1), np.uint8)
    shade = np.linspace(-18, 18, size[0])[:, None]
    pixels = (cv2.resize(grain.repeat(3, 2), size) + shade).astype(np.uint8)
    across = (size[0] - 12) // 14
    for number in range(count):
        pixels[10 + number // across * 14 :, 10 + number % across * 14 :][:6, :6] = RED
    for x0, y0, x1, y1, colour in boxes:
        pixels[y0:y1, x0:x1] = colour
    return pixels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
    return path


def line_file(folder, text):
    (folder / "line.toml").write_text(text, encoding="utf-8")
    return folder / "line.toml"
