"""Boxes as columns: what the metric code works on. Frames are made only for people, since pandas is slow to import."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nodule_data.dataset.model import IGNORED, Sample

EVERY_CLASS = -1  # the label of an ignored region


@dataclass(frozen=True)
class Boxes:
    """`image` is a position in a list of samples, and `label` in a list of classes."""

    image: np.ndarray
    label: np.ndarray
    xyxy: np.ndarray
    score: np.ndarray  # NaN for labels
    crowd: np.ndarray
    segmentation: np.ndarray | None = None  # a `Segmentation` or None for each row. None: no row has one

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        shapes = None if self.segmentation is None else self.segmentation[rows]
        return Boxes(self.image[rows], self.label[rows], self.xyxy[rows], self.score[rows], self.crowd[rows], shapes)

    @property
    def wh(self) -> np.ndarray:
        return self.xyxy[:, 2:] - self.xyxy[:, :2]

    @property
    def xywh(self) -> np.ndarray:
        return np.hstack([self.xyxy[:, :2], self.wh])

    @property
    def area(self) -> np.ndarray:
        return (self.xyxy[:, 2] - self.xyxy[:, 0]) * (self.xyxy[:, 3] - self.xyxy[:, 1])

    @property
    def segmentations(self) -> np.ndarray:
        """As `segmentation`, but always one value for each row."""
        return np.full(len(self), None) if self.segmentation is None else self.segmentation

    def with_segmentations(self, values: Sequence[object]) -> "Boxes":
        return replace(self, segmentation=objects(values) if any(values) else None)

    def on_images(self, chosen: np.ndarray) -> "Boxes":
        """The boxes on the images that the mask `chosen` marks, with those images numbered from 0."""
        if chosen.all():
            return self
        kept = self[chosen[self.image]]
        return replace(kept, image=(np.cumsum(chosen) - 1)[kept.image])

    def ranked(self) -> "Boxes":
        """By image, then by falling score. Ties keep their order, as in pycocotools."""
        step = np.diff(self.image)
        if ((step > 0) | ((step == 0) & (np.diff(self.score) <= 0))).all():  # as most detectors write them
            return self
        return self[np.lexsort((-self.score, self.image))]


def objects(values: Sequence[object]) -> np.ndarray:
    """A column of values that NumPy must not take apart."""
    return np.fromiter(values, object, len(values))


def scored_boxes(image: Sequence[int] | np.ndarray, label: Sequence[int] | np.ndarray, rows: np.ndarray) -> Boxes:
    """Predictions from rows of x0, y0, x1, y1, score."""
    rows = np.asarray(rows, float).reshape(-1, 5)
    return Boxes(np.asarray(image, int), np.asarray(label, int), rows[:, :4], rows[:, 4], np.zeros(len(rows), bool))


def truth_boxes(samples: Sequence[Sample], classes: Sequence[str]) -> Boxes:
    boxes = [box for sample in samples for box in sample.boxes]
    index = {label: position for position, label in enumerate(classes)} | {IGNORED: EVERY_CLASS}
    return Boxes(
        np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples]),
        np.array([index[box.label] for box in boxes], int),
        np.fromiter(chain.from_iterable([box.xyxy for box in boxes]), float).reshape(-1, 4),
        np.full(len(boxes), np.nan),
        np.array([box.crowd for box in boxes], bool),
    )


def box_ids(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([box.id for sample in samples for box in sample.boxes], int)


def join(parts: Sequence[Boxes]) -> Boxes:
    columns = zip(*((part.image, part.label, part.xyxy, part.score, part.crowd) for part in parts), strict=True)
    joined = Boxes(*map(np.concatenate, columns))
    if all(part.segmentation is None for part in parts):
        return joined
    return replace(joined, segmentation=np.concatenate([part.segmentations for part in parts]))
