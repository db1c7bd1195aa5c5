"""Which boxes overlap, and by how much."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from hotcoco.primitives import bbox_iou

from nodule_data.converters.predictions.arrays import Boxes

MAX_CELLS = 1_000_000  # of one IoU matrix. An image with more is taken in pieces
_STRIP = 256  # boxes in such a piece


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
    crowded: list[Pairs] = []
    for a0, a1, b0, b1 in zip(a_starts, a_starts[1:], b_starts, b_starts[1:], strict=False):
        if (a1 - a0) * (b1 - b0) > MAX_CELLS:
            crowded += _by_strips(first, np.arange(a0, a1), second, np.arange(b0, b1), above)
        elif a0 < a1 and b0 < b1:
            iou = bbox_iou(a[a0:a1], b[b0:b1], no_crowd[b0:b1]).ravel()
            cells.append((iou > above).nonzero()[0])
            ious.append(iou[cells[-1]])
            blocks.append((a0, b0, b1 - b0))
    a_start, b_start, width = np.repeat(blocks, list(map(len, cells)), axis=0).T
    row, column = np.divmod(np.concatenate(cells), width)
    pairs = Pairs(a_start + row, b_start + column, np.concatenate(ious))
    if crowded:
        pairs = Pairs(*map(np.concatenate, zip(pairs, *crowded, strict=True)))
        pairs = pairs.where(np.lexsort((pairs.second, pairs.first)))
    return pairs


def _by_strips(first: Boxes, rows: np.ndarray, second: Boxes, others: np.ndarray, above: float) -> Iterator[Pairs]:
    """On one crowded image: a few `rows` at a time, from left to right, with the `others` that reach their strip."""
    left, right = second.xyxy[others, 0], second.xyxy[others, 2]
    for strip in np.array_split(rows[np.argsort(first.xyxy[rows, 0])], 1 + len(rows) // _STRIP):
        xyxy = first.xyxy[strip]
        near = others[(left <= xyxy[:, 2].max()) & (right >= xyxy[:, 0].min())]
        iou = iou_matrix(xyxy, second.xyxy[near])
        row, column = np.nonzero(iou > above)
        yield Pairs(strip[row], near[column], iou[row, column])


def independent_parts(truth: Boxes, predicted: Boxes, iou: float) -> tuple[np.ndarray, np.ndarray]:
    """A part's number for each box of one image, such that no match at `iou` or more can join two parts."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = overlapping(truth, predicted)
    pairs = pairs.where((pairs.iou >= iou - 1e-9) | truth.crowd[pairs.first])
    count = len(truth) + len(predicted)
    links = coo_array((pairs.iou, (pairs.first, len(truth) + pairs.second)), shape=(count, count))
    part = connected_components(links, directed=False)[1] % (1 + count // _STRIP)
    return part[: len(truth)], part[len(truth) :]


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
