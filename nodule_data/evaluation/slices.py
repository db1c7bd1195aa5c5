"""Recall by size, crowding, position and contrast."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.dataset.model import Dataset, Intensity, Sample
from nodule_data.evaluation.overlap import overlapping

SIZE_EDGES = (8, 16, 32, 96)  # the square root of the box's area
CONTRAST_EDGES = (5, 10, 20, 40)  # grey levels

_COUNT_EDGES = (2, 11, 31, 101)
_COUNT_NAMES = (
    "alone on the image",
    *(f"on images with {n} defects" for n in ("2 to 10", "11 to 30", "31 to 100", "over 100")),
)
_BORDER, _OUTER = 0.02, 0.25  # of the image's width or height
_CONTRAST_IMAGES = 500  # more would cost minutes of decoding and add nothing


class Slicing(NamedTuple):
    names: Sequence[str]
    of_truth: np.ndarray  # for each truth, a position in `names`, or -1 if not measured

    def counts(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_truth[mask & (self.of_truth >= 0)], minlength=len(self.names))


def _ranges(values: np.ndarray, edges: Sequence[int], unit: str) -> Slicing:
    names = [f"under {edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges)), f"over {edges[-1]}"]
    return Slicing([f"{name} {unit}" for name in names], np.where(np.isnan(values), -1, np.digitize(values, edges)))


def geometric_slicings(samples: Sequence[Sample], truth: Boxes, scales: np.ndarray) -> dict[str, Slicing]:
    """`scales` is how much each image shrinks on its way into the model."""
    sides = np.array([(sample.width, sample.height) for sample in samples], float)[truth.image]
    gap = (np.minimum(truth.xyxy[:, :2], sides - truth.xyxy[:, 2:]) / sides).min(1)
    off_centre = np.abs((truth.xyxy[:, :2] + truth.xyxy[:, 2:]) / 2 / sides - 0.5).max(1)
    touching = np.bincount(overlapping(truth, truth).first, minlength=len(truth)) > 1  # each box overlaps itself
    return {
        "size": _ranges(np.sqrt(truth.area) * scales[truth.image], SIZE_EDGES, "px"),
        "crowding": Slicing(_COUNT_NAMES, np.digitize(np.bincount(truth.image)[truth.image], _COUNT_EDGES)),
        "neighbours": Slicing(("touching another defect", "clear of other defects"), (~touching).astype(int)),
        "position": Slicing(
            ("at the image's edge", "in the outer part", "in the middle"),
            np.select([gap < _BORDER, off_centre > _OUTER], [0, 1], 2),
        ),
    }


def contrast_slicing(dataset: Dataset, truth: Boxes) -> Slicing:
    """This one reads the images."""
    from nodule_data.system.parallel import map_threads

    images = np.unique(truth.image)
    images = images[:: 1 + len(images) // _CONTRAST_IMAGES]
    rows = [slice(*np.searchsorted(truth.image, [image, image + 1])) for image in images]
    contrast = np.full(len(truth), np.nan)

    def measure(job: tuple[int, slice]) -> None:
        contrast[job[1]] = _contrast(dataset.samples[job[0]], truth.xyxy[job[1]], dataset.intensity)

    map_threads(measure, list(zip(images, rows, strict=True)), "Measuring contrast")
    return _ranges(contrast, CONTRAST_EDGES, "grey levels")


def _contrast(sample: Sample, xyxy: np.ndarray, intensity: Intensity | None) -> np.ndarray:
    """How far each box differs from its surroundings in mean and in spread: a shaded bump has its ground's mean."""
    import cv2

    from nodule_data.dataset.pixels import load_image

    grey = cv2.cvtColor(load_image(sample, intensity, long_side=1024), cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    tables = cv2.integral2(grey, sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)

    def moments(boxes: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = boxes.round().clip(0, [width, height] * 2).astype(int).T
        return np.array([(x1 - x0) * (y1 - y0), *(t[y1, x1] - t[y0, x1] - t[y1, x0] + t[y0, x0] for t in tables)])

    boxes = xyxy * np.tile([width / sample.width, height / sample.height], 2)
    margin = np.maximum((boxes[:, 2:] - boxes[:, :2]).min(1, keepdims=True) / 2, 2)
    inside = moments(boxes)
    both = np.array([inside, moments(boxes + margin * [-1, -1, 1, 1]) - inside])
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = both[:, 1] / both[:, 0]
        spread = np.sqrt((both[:, 2] / both[:, 0] - mean**2).clip(0))
    return np.hypot(mean[0] - mean[1], spread[0] - spread[1])


def recall_rows(slicings: dict[str, Slicing], found: np.ndarray, missed: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"by": by, "slice": name, "truths": tp + fn, "fn": fn, "recall": tp / (tp + fn)}
        for by, slicing in slicings.items()
        for name, tp, fn in zip(
            slicing.names, slicing.counts(found).tolist(), slicing.counts(missed).tolist(), strict=True
        )
        if tp + fn
    ]
