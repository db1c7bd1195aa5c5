"""Lots whose labels all lie off their defects by the same offset, as when images are cropped after labelling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.overlap import best_of
from nodule_data.evaluation.suspects.lots import best_run
from nodule_data.inference.boxes import paired_iou

_PROBES = 16  # labels tried on each image, so that a dense one costs little more than its predictions
_ALIKE = 0.3  # the IoU of a label and its prediction, if their centres were the same
_CELL = 0.25  # of the usual side of a box: offsets this close vote together
_BLOCKS = (1, 4, 16, 64, 256)  # images that vote together
_TRIED = 3  # offsets for each size of block
_LEAST_OFFSET = 0.12  # of the usual side of the lot's boxes. People and models differ by less than this
_LEAST_GAIN = 0.08  # of IoU, on average
_SURE = 3.5  # standard errors
_FITS_AS_IT_IS = -0.5  # the gain of an image that lies among a lot, but is no part of it


class ShiftedLot(NamedTuple):
    images: np.ndarray
    offset: np.ndarray  # x and y in pixels, from the defects to their labels


class _Pairs(NamedTuple):
    """Labels, each with every prediction that it might mean, however far away. They are in order of label."""

    probe: np.ndarray
    image: np.ndarray
    drawn: np.ndarray
    found: np.ndarray
    limits: np.ndarray
    weight: np.ndarray

    def where(self, rows: np.ndarray) -> "_Pairs":
        return _Pairs(*(column[rows] for column in self))

    def offsets(self) -> np.ndarray:
        """An edge that the image's border has cut says nothing, so the opposite edge stands for it."""
        edges = self.drawn - self.found
        free = 1e-3 + ((self.drawn > 1) & (self.drawn < self.limits - 1))
        return ((edges * free)[:, :2] + (edges * free)[:, 2:]) / (free[:, :2] + free[:, 2:])

    def iou(self, offset: np.ndarray) -> np.ndarray:
        return paired_iou(self.drawn, (self.found + np.tile(offset, 2)).clip(0, self.limits))

    def fit(self, offset: np.ndarray) -> np.ndarray:
        """For each label, its best IoU with a prediction that is moved by `offset`."""
        return np.maximum.reduceat(self.iou(offset), self.firsts())

    def firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.probe, prepend=-1))

    def side(self) -> float:
        return float(np.median(np.sqrt((self.drawn[:, 2:] - self.drawn[:, :2]).prod(1))))


def _first_on_each_image(boxes: Boxes, order: np.ndarray, counts: np.ndarray) -> pd.DataFrame:
    rows = pd.DataFrame({"image": boxes.image[order], "label": boxes.label[order], "row": order})
    return rows[rows.groupby("image").cumcount() < counts[rows.image]]


def _pairs(truth: Boxes, predicted: Boxes, sides: np.ndarray) -> _Pairs:
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~truth.crowd))
    labels = _first_on_each_image(truth, shuffled, np.full(len(sides), _PROBES))
    # Weak predictions lie everywhere, so some would fit any offset.
    counts = 1 + np.bincount(truth.image, minlength=len(sides))
    guesses = _first_on_each_image(predicted, np.argsort(-predicted.score, kind="stable"), counts)
    label, guess = labels.merge(guesses, on=["image", "label"]).sort_values("row_x")[["row_x", "row_y"]].to_numpy().T
    shared = np.minimum(truth.wh[label], predicted.wh[guess]).prod(1)
    alike = shared / (truth.area[label] + predicted.area[guess] - shared + 1e-9)
    image = truth.image[label]
    pairs = _Pairs(label, image, truth.xyxy[label], predicted.xyxy[guess], np.tile(sides[image], 2), alike)
    return pairs.where(alike >= _ALIKE)


def _likely_offsets(pairs: _Pairs, orders: list[np.ndarray]) -> np.ndarray:
    """Offsets that get more votes than no offset does, from some block of neighbouring images."""
    offsets = pairs.offsets()
    cells = np.round(offsets / max(_CELL * pairs.side(), 1)).astype(int)
    votes = pd.DataFrame({"x": cells[:, 0], "y": cells[:, 1], "image": pairs.image, "votes": pairs.weight})
    votes[["dx", "dy"]] = offsets * pairs.weight[:, None]
    votes = votes.groupby(["image", "x", "y"], as_index=False).sum()
    likely = []
    for order in orders:
        for size in _BLOCKS:
            blocks = votes.assign(image=np.argsort(order)[votes.image] // size)
            blocks = blocks.groupby(["image", "x", "y"], as_index=False).sum()
            still = (blocks.votes * ((blocks.x == 0) & (blocks.y == 0))).groupby(blocks.image).transform("sum")
            lead = ((blocks.votes - still) / np.sqrt(blocks.votes + still)).to_numpy()
            best = best_of(blocks.image.to_numpy(), lead)
            best = best[lead[best] > 1]
            likely.append(blocks.iloc[best[np.argsort(-lead[best])[:_TRIED]]])
    sums = pd.concat(likely).groupby(["x", "y"]).sum()
    return sums[["dx", "dy"]].to_numpy() / sums[["votes"]].to_numpy()


def _lot_at(pairs: _Pairs, orders: list[np.ndarray], offset: np.ndarray) -> tuple[float, ShiftedLot] | None:
    """The lot that gains most from about this offset, with that gain. None if chance could explain it."""
    image, unmoved = pairs.image[pairs.firsts()], pairs.fit(np.zeros(2))
    for _ in range(2):
        gain = pairs.fit(offset) - unmoved
        # Each label must pay its way, or a lot would spread over neighbours that say nothing.
        by_image = np.bincount(image, gain - _LEAST_GAIN / 2, len(orders[0]))
        if not len(run := best_run(by_image, orders)):
            return None
        own = pairs.where(np.isin(pairs.image, run))
        offset = np.median(own.where(best_of(own.probe, own.iou(offset))).offsets(), 0)
    gain = own.fit(offset) - own.fit(np.zeros(2))
    sure = gain.sum() > _SURE * np.linalg.norm(gain) and gain.mean() >= _LEAST_GAIN
    if not sure or np.linalg.norm(offset) < _LEAST_OFFSET * own.side():
        return None
    return gain.sum(), ShiftedLot(run[by_image[run] > _FITS_AS_IT_IS], offset)


def find_shifted_lots(truth: Boxes, predicted: Boxes, sides: np.ndarray, orders: list[np.ndarray]) -> list[ShiftedLot]:
    """`predicted` holds one box for each object. `sides` holds each image's width and height."""
    pairs, lots = _pairs(truth, predicted, sides), []
    while len(pairs.probe):
        found = [lot for offset in _likely_offsets(pairs, orders) if (lot := _lot_at(pairs, orders, offset))]
        if not found:
            break
        lots.append(max(found, key=lambda lot: lot[0])[1])
        pairs = pairs.where(~np.isin(pairs.image, lots[-1].images))
    return lots


def moved_back(truth: Boxes, images: np.ndarray, offset: np.ndarray, sides: np.ndarray) -> tuple[Boxes, np.ndarray]:
    """The labels with one lot put right, and those that moved. A label that would leave its image stays."""
    back = replace(truth, xyxy=(truth.xyxy - np.tile(offset, 2)).clip(0, np.tile(sides[truth.image], 2)))
    moved = np.isin(truth.image, images) & (back.wh >= 1).all(1) & ~truth.crowd
    return replace(truth, xyxy=np.where(moved[:, None], back.xyxy, truth.xyxy)), np.flatnonzero(moved)
