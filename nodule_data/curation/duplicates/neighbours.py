"""Nearest neighbours in n log n time, by a forest of random projections."""

from collections.abc import Iterator

import numpy as np

_TREES, _LEAF = 10, 384
_SMALL = 2048  # up to here, comparing all pairs is quicker


class Forest:
    """Each tree halves the unit vectors along random directions; only those in one leaf are compared."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors
        rng = np.random.default_rng(0)
        small = len(vectors) <= _SMALL
        self._trees = [[np.arange(len(vectors))]] if small else [list(self._grow(rng)) for _ in range(_TREES)]

    def _grow(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        count, width = self._vectors.shape
        depth = int(np.ceil(np.log2(count / _LEAF)))
        nodes = [np.arange(count)]
        for heights in rng.standard_normal((depth, width), np.float32) @ self._vectors.T:
            ordered = (node[np.argpartition(heights[node], len(node) // 2)] for node in nodes)
            nodes = [half for node in ordered for half in (node[: len(node) // 2], node[len(node) // 2 :])]
        yield from nodes

    def nearest(self, asking: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """For each vector marked in `asking`, up to `count` near ones outside its own group; -1 fills the row."""
        per_tree = max(2, -(-count // len(self._trees)))
        found = np.full((len(asking), len(self._trees), per_tree), -1, np.int32)
        scores = np.full(found.shape, -2, np.float32)
        grouped = np.bincount(groups)[groups] > 1
        for tree, leaves in enumerate(self._trees):
            for leaf in leaves:
                own = np.flatnonzero(asking[leaf])
                askers, rows, vectors = leaf[own], np.arange(len(own)), self._vectors[leaf]
                similarity = vectors[own] @ vectors.T
                similarity[rows, own] = -2
                if grouped[askers].any():
                    similarity[groups[askers, None] == groups[leaf]] = -2
                for rank in range(per_tree):
                    best = similarity.argmax(1)
                    found[askers, tree, rank], scores[askers, tree, rank] = leaf[best], similarity[rows, best]
                    similarity[rows, best] = -2
        shape = int(asking.sum()), -1
        return _best_distinct(found[asking].reshape(shape), scores[asking].reshape(shape), count)


def _best_distinct(found: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    order = found.argsort(1)
    found, scores = np.take_along_axis(found, order, 1), np.take_along_axis(scores, order, 1)
    scores[:, 1:][found[:, 1:] == found[:, :-1]] = -2
    found[scores == -2] = -1
    return np.take_along_axis(found, (-scores).argsort(1)[:, :count], 1)
