"""Detections as arrays, and non-maximum suppression with no cap and no time limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nodule_data.dataset.outlines import Outline, defect_areas, defect_lengths

# A box shapes a stronger one (by its vote, or across a seam) only with at least this share of its score. So weak
# candidates never change strong detections, and the line counts what evaluation counted at the same threshold.
PEER_SHARE = 0.4
# The IoU past which two voted boxes are one. Voting also draws true neighbours closer, so NMS's own would lose some.
SAME_BOX = 0.7


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """The defects of one picture. It unpacks as `xyxy, scores, labels`."""

    xyxy: np.ndarray  # n x 4, float32
    scores: np.ndarray
    labels: np.ndarray  # positions in the card's class list
    outlines: tuple[Outline, ...] | None = None  # one for each box, never empty. None: the model gives only boxes

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.xyxy, self.scores, self.labels))

    def take(self, rows: np.ndarray) -> "Detections":
        """`rows` are positions, or a truth value for each."""
        outlines = self.outlines
        if outlines is not None:
            outlines = tuple(outlines[row] for row in np.arange(len(outlines))[rows].tolist())
        return Detections(self.xyxy[rows], self.scores[rows], self.labels[rows], outlines)

    @property
    def lengths(self) -> np.ndarray:
        return defect_lengths(self.xyxy, self.outlines)

    @property
    def areas(self) -> np.ndarray:
        return defect_areas(self.xyxy, self.outlines)


def concatenate(parts: list[Detections]) -> Detections:
    """Boxes that have no outlines yet."""
    return Detections(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each box in `a` with the box in the same row of `b`."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.T, b.T
    shared = np.maximum(np.minimum(ax1, bx1) - np.maximum(ax0, bx0), 0)
    shared *= np.maximum(np.minimum(ay1, by1) - np.maximum(ay0, by0), 0)
    return shared / np.maximum((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared, 1e-9)


def suppress(found: Detections, conf: float, iou: float, agnostic: bool, vote: float | None) -> Detections:
    """Greedy NMS over the boxes that reach `conf`, strongest first."""
    kept = _greedy(found.take(np.flatnonzero(found.scores >= conf)), iou, agnostic)
    if vote is None or not len(kept.scores):
        return kept
    # The same voters can move two boxes onto one defect, which would then count twice.
    return _greedy(_voted(kept, found, vote), max(iou, SAME_BOX), agnostic)


def _greedy(strong: Detections, iou: float, agnostic: bool) -> Detections:
    xywh = strong.xyxy.astype(np.float64)
    xywh[:, 2:] -= xywh[:, :2]
    groups = np.zeros_like(strong.labels) if agnostic else strong.labels
    rows = [np.empty(0, np.intp)]
    for group in np.flatnonzero(np.bincount(groups)):
        members = np.flatnonzero(groups == group)
        # OpenCV reads lists several times faster than arrays.
        rows.append(members[cv2.dnn.NMSBoxes(xywh[members].tolist(), strong.scores[members].tolist(), 0.0, iou)])
    order = np.concatenate(rows)
    return strong.take(order[np.argsort(-strong.scores[order], kind="stable")])


def _voted(kept: Detections, voters: Detections, iou: float) -> Detections:
    """Move each box to the score-weighted mean of its class's candidates that overlap it by `iou` or more."""
    voters = voters.take(np.argsort(voters.xyxy[:, 0]))
    # At that overlap a voter's left edge is within this reach of the box's, so only a narrow band is compared.
    reach = (kept.xyxy[:, 2] - kept.xyxy[:, 0]) * (1 / iou - 1) + 1e-3
    first, last = (np.searchsorted(voters.xyxy[:, 0], kept.xyxy[:, 0] + side * reach) for side in (-1, 1))
    sizes = last - first
    box = np.repeat(np.arange(len(sizes)), sizes)
    voter = np.arange(len(box)) + np.repeat(last - sizes.cumsum(), sizes)
    near = (voters.xyxy[:, 1][voter] < kept.xyxy[:, 3][box]) & (voters.xyxy[:, 3][voter] > kept.xyxy[:, 1][box])
    box, voter = box[near], voter[near]
    votes, weights = voters.xyxy[voter], voters.scores[voter]
    weights = weights * (
        (voters.labels[voter] == kept.labels[box])
        & (weights >= kept.scores[box] * PEER_SHARE)
        & (paired_iou(kept.xyxy[box], votes) >= iou)
    )
    sums = np.stack([np.bincount(box, weights * side, len(sizes)) for side in votes.T], axis=1)
    total = np.bincount(box, weights, len(sizes))[:, None]
    return replace(kept, xyxy=np.divide(sums, total, out=kept.xyxy.astype(float), where=total > 0).astype(np.float32))
