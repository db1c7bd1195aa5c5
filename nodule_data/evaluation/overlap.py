"""Which boxes overlap, and by how much."""

from typing import NamedTuple

import numpy as np
from hotcoco.primitives import bbox_iou

from nodule_data.converters.predictions.arrays import Boxes

_MAX_CELLS = 4_000_000  # of one IoU matrix, so that an image with thousands of boxes takes bounded memory


class Pairs(NamedTuple):
    """Rows of two `Boxes` that overlap on one image."""

    first: np.ndarray
    second: np.ndarray
    iou: np.ndarray

    def where(self, mask: np.ndarray) -> "Pairs":
        return Pairs(self.first[mask], self.second[mask], self.iou[mask])


def iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each of `first` with each of `second`, both given as corners."""
    a, b = (np.asarray(xyxy, float).reshape(-1, 4) for xyxy in (first, second))
    a, b = (np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]) for xyxy in (a, b))
    return bbox_iou(a, b, np.zeros(len(b), bool)).reshape(len(a), len(b))


def overlapping(first: Boxes, second: Boxes, above: float = 0.0) -> Pairs:
    """Every pair with an IoU `above` this. Both must be in order of image."""
    a, b, no_crowd = first.xywh, second.xywh, np.zeros(len(second), bool)
    images = np.arange(first.image[-1] + 2 if len(first) else 0)
    a_starts, b_starts = (np.searchsorted(boxes.image, images).tolist() for boxes in (first, second))
    cells, ious, blocks = [np.empty(0, int)], [np.empty(0)], [(0, 0, 1)]
    for a0, a1, b0, b1 in zip(a_starts, a_starts[1:], b_starts, b_starts[1:], strict=False):
        if b0 == b1:
            continue
        step = 1 + _MAX_CELLS // (b1 - b0)
        for start in range(a0, a1, step):
            iou = bbox_iou(a[start : min(start + step, a1)], b[b0:b1], no_crowd[b0:b1]).ravel()
            cells.append((iou > above).nonzero()[0])
            ious.append(iou[cells[-1]])
            blocks.append((start, b0, b1 - b0))
    a_start, b_start, width = np.repeat(blocks, list(map(len, cells)), axis=0).T
    row, column = np.divmod(np.concatenate(cells), width)
    return Pairs(a_start + row, b_start + column, np.concatenate(ious))


def shared_area(first: Boxes, second: Boxes, pairs: Pairs) -> np.ndarray:
    return pairs.iou * (first.area[pairs.first] + second.area[pairs.second]) / (1 + pairs.iou)


def best_of(groups: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """For each distinct value in `groups`, the position of its highest `merit`."""
    order = np.lexsort((-merit, groups))
    return order[np.diff(groups[order], prepend=-1) != 0]


def one_to_one(pairs: Pairs, merit: np.ndarray) -> Pairs:
    """The pairs of highest `merit`, with no box in two of them."""
    firsts, seconds, chosen = set(), set(), []
    order = np.argsort(-merit, kind="stable")
    for row, first, second in zip(order, pairs.first[order].tolist(), pairs.second[order].tolist(), strict=True):
        if first not in firsts and second not in seconds:
            firsts.add(first)
            seconds.add(second)
            chosen.append(row)
    return pairs.where(np.array(chosen, int))
