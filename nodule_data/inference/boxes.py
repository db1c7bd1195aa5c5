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
    outlines: tuple[Outline, ...] | None = None  # one for each box, empty if it has none. None: no class has any

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.xyxy, self.scores, self.labels))

    def take(self, rows: np.ndarray) -> "Detections":
        """`rows` are positions, or a truth value for each."""
        rows = np.arange(len(self.scores))[rows]
        outlines = self.outlines and tuple(self.outlines[row] for row in rows.tolist())
        # For the rows of a table, `take` is several times faster than an index.
        return Detections(self.xyxy.take(rows, axis=0), self.scores[rows], self.labels[rows], outlines)

    def reaching(self, thresholds: np.ndarray) -> "Detections":
        """`thresholds` has one for each class."""
        return self.take(self.scores >= thresholds[self.labels])

    @property
    def lengths(self) -> np.ndarray:
        return defect_lengths(self.xyxy, self.outlines)

    @property
    def areas(self) -> np.ndarray:
        return defect_areas(self.xyxy, self.outlines)


def concatenate(parts: list[Detections]) -> Detections:
    """Boxes that have no outlines yet."""
    xyxy, scores, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Detections(xyxy, scores, labels)


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each box in `a` with the box in the same row of `b`."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.T, b.T
    shared = np.maximum(np.minimum(ax1, bx1) - np.maximum(ax0, bx0), 0)
    shared *= np.maximum(np.minimum(ay1, by1) - np.maximum(ay0, by0), 0)
    return shared / np.maximum((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared, 1e-9)


def suppress(found: Detections, conf: float, iou: float, agnostic: bool, vote: float | None) -> Detections:
    """Greedy NMS over the boxes that reach `conf`, strongest first."""
    kept = _greedy(found.take(found.scores >= conf), iou, agnostic)
    if vote is None or not len(kept.scores):
        return kept
    # The same voters can move two boxes onto one defect, which would then count twice.
    return _greedy(_voted(kept, found, vote), max(iou, SAME_BOX), agnostic)


def _greedy(strong: Detections, iou: float, agnostic: bool) -> Detections:
    x0, y0, x1, y1 = strong.xyxy.T.astype(np.float64, order="C")
    xywh = np.array([x0, y0, x1 - x0, y1 - y0])
    groups = np.zeros_like(strong.labels) if agnostic else strong.labels
    rows = [np.empty(0, np.intp)]
    for group in np.bincount(groups).nonzero()[0]:
        (members,) = (groups == group).nonzero()
        boxes = list(zip(*xywh.take(members, axis=1).tolist(), strict=True))  # OpenCV reads tuples fastest
        rows.append(members[cv2.dnn.NMSBoxes(boxes, strong.scores[members].tolist(), 0.0, iou)])
    order = np.concatenate(rows)
    return strong.take(order[(-strong.scores[order]).argsort(kind="stable")])


def _voted(kept: Detections, voters: Detections, iou: float) -> Detections:
    """Move each box to the score-weighted mean of its class's candidates that overlap it by `iou` or more."""
    box, voter = _near_pairs(kept.xyxy, voters.xyxy, iou)
    votes, weights = voters.xyxy.take(voter, axis=0), voters.scores[voter]
    weights = weights * (
        (voters.labels[voter] == kept.labels[box])
        & (weights >= kept.scores[box] * PEER_SHARE)
        & (paired_iou(kept.xyxy.take(box, axis=0), votes) >= iou)
    )
    sums = np.array([np.bincount(box, weights * side, len(kept.scores)) for side in votes.T]).T
    total = np.bincount(box, weights, len(kept.scores))[:, None]
    return replace(kept, xyxy=np.divide(sums, total, out=kept.xyxy.astype(float), where=total > 0).astype(np.float32))


def _near_pairs(boxes: np.ndarray, others: np.ndarray, iou: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `boxes` and of `others` whose centres are near enough for this IoU. Far fewer than all pairs are tried.

    The centres are furthest apart when the other box holds the box at one end, and is 1 / `iou` times as long.
    All places here are doubled, which spares halving them.
    """
    (x0, y0, x1, y1), (left, top, right, bottom) = boxes.T, others.T
    reach_x, reach_y = ((end - start) * (1 / iou - 1) + 0.01 for start, end in ((x0, x1), (y0, y1)))
    order = (across := left + right).argsort()
    first, last = across[order].searchsorted([x0 + x1 - reach_x, x0 + x1 + reach_x])
    sizes = last - first
    box = np.arange(len(sizes)).repeat(sizes)
    other = order[np.arange(len(box)) + (last - sizes.cumsum()).repeat(sizes)]
    (near,) = (np.abs((top + bottom)[other] - (y0 + y1).repeat(sizes)) <= reach_y.repeat(sizes)).nonzero()
    return box[near], other[near]
