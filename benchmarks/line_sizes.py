"""Sizes in mm of round marks on synthetic plates that are seen at an angle. A stand-in model finds their boxes.

python -m benchmarks.line_sizes [--plates 100]
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import print_table
from nodule_data import inspect
from tests.line.marks import RED, line_file, mark_model, marked

PLATE, VIEW = (1000, 800), (1400, 1200)  # in mm, and in pixels
CENTRES = [(x, y) for x in (150, 500, 850) for y in (150, 400, 650)]


def corners_seen(rng: np.random.Generator, tilt: float) -> np.ndarray:
    """From 1.8 m, tilted about any axis in the plate, and turned by up to 20 degrees."""
    axis, turn = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(-20, 20))
    rotation = cv2.Rodrigues(np.radians(tilt) * np.array([np.cos(axis), np.sin(axis), 0]))[0]
    rotation = cv2.Rodrigues(np.array([0, 0, turn]))[0] @ rotation
    points = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (*PLATE, 0) / 2 @ rotation.T + (0, 0, 1800)
    return (1600 * points[:, :2] / points[:, 2:] + np.divide(VIEW, 2)).astype(np.float32)


def errors(rng: np.random.Generator, tilt: float, folder: Path) -> list[float]:
    flat, radii, corners = marked(size=PLATE), rng.integers(20, 60, len(CENTRES)), corners_seen(rng, tilt)
    for centre, radius in zip(CENTRES, radii.tolist(), strict=True):
        cv2.circle(flat, centre, radius, RED, -1)
    upright = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32) * np.float32(PLATE)
    seen = cv2.warpPerspective(flat, cv2.getPerspectiveTransform(upright, corners), VIEW)
    setup = line_file(folder, f"log = 'line.sqlite'\n[[camera]]\ncorners = {corners.tolist()}\nplate_mm = {[*PLATE]}")
    (plate,) = inspect(mark_model(max(VIEW)), iter([seen]), line=setup).plates
    nearest = [np.abs(CENTRES - np.multiply(defect.place, PLATE)).sum(1).argmin() for defect in plate.defects]
    return [abs(d.size_mm / (2 * radii[at] + 1) - 1) for d, at in zip(plate.defects, nearest, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=100)
    plates, rng, rows = parser.parse_args().plates, np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        for tilt in (0, 15, 30, 45):
            found = [error for _ in range(plates // 4) for error in errors(rng, tilt, Path(folder))]
            rows.append((tilt, len(found), f"{np.median(found):.1%}", f"{max(found):.1%}"))
    print_table(("Tilt, degrees", "Marks", "Median error", "Largest error"), rows)


if __name__ == "__main__":
    main()
