import json

import cv2
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def surface():
    """Grey metal with its own mottling and grain for each seed."""

    def draw(seed, width=128, height=96):
        rng = np.random.default_rng(seed)
        layers = (
            cv2.resize(
                rng.normal(0, depth, (height // grain + 2, width // grain + 2)), (width, height), interpolation=2
            )
            for grain, depth in ((24, 14), (8, 9), (3, 6))
        )
        return Image.fromarray((120 + sum(layers)).clip(0, 255).astype(np.uint8))

    return draw


@pytest.fixture(scope="session")
def save():
    """Write an image with its Labelme file. A shape is (label, kind, points)."""

    def write(path, image, shapes=(("pit", "rectangle", [[10, 10], [40, 30]]),)):
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
        drawn = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
        path.with_suffix(".json").write_text(json.dumps({"imagePath": path.name, "shapes": drawn}))

    return write


@pytest.fixture
def plates(tmp_path, surface, save):
    """A Labelme folder of 40 different plates."""
    for number in range(40):
        save(tmp_path / "plates" / f"plate{number}.jpg", surface(number))
    return tmp_path / "plates"
