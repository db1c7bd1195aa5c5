"""Nearest neighbours in n log n time, by a forest of random projections."""

import numpy as np

from nodule_data.system.parallel import map_threads

_LEAF = 256
_LEAVES = 8  # searched in one step, so that NumPy works long enough for another core to take its turn
_SMALL = 2048  # up to here, comparing all pairs is quicker
_DEPTH = 24
_BATCH = 1 << 13


class Forest:
    """Each tree sorts the vectors by the side of some random planes that they lie on, and cuts that order into leaves.

    Only vectors in one leaf are compared. They must be of about one length and centred on 0, as from `as_bytes`.
    """

    def __init__(self, vectors: np.ndarray, trees: int) -> None:
        self._vectors, self._trees = vectors, trees if len(vectors) > _SMALL else 1

    def _leaves(self, tree: int) -> np.ndarray:
        """A row of positions for each leaf. Where a row is one short, it ends in -1.

        Grown anew for each search, since all the trees together would take as much memory as the vectors.
        """
        count, width = self._vectors.shape
        if count <= _SMALL:
            return np.arange(count)[None]
        planes = np.linalg.qr(np.random.default_rng(tree).standard_normal((width, _DEPTH), np.float32)).Q
        powers = 2 ** np.arange(_DEPTH, dtype=np.float32)
        keys = np.empty(count, np.int32)
        for start in range(0, count, _BATCH):
            sides = self._vectors[start : start + _BATCH].astype(np.float32) @ planes > 0
            keys[start : start + _BATCH] = sides.astype(np.float32) @ powers
        size, longer = divmod(count, number := -(-count // _LEAF))
        leaves = np.full((number, size + 1), -1, np.int32)
        leaves[np.arange(size + 1) < size + (np.arange(number) < longer)[:, None]] = keys.argsort()
        return leaves

    def nearest(self, asking: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """A row for each vector: if it is marked in `asking`, up to `count` near ones outside its own group.

        They are in no order, and -1 fills the row.
        """
        found = np.full((len(asking), count), -1, np.int32)
        # The product of two vectors from `as_bytes` fits in 16 bits.
        lowest = np.int16(-(2**15)) if self._vectors.dtype == np.int8 else np.float32(-np.inf)
        scores = np.full(found.shape, lowest)
        per_leaf = -(-count // self._trees)

        def search(leaves: np.ndarray) -> None:
            asks = asking[leaves] & (leaves >= 0)
            columns = np.argsort(~asks, axis=1, kind="stable")[:, : asks.sum(1).max()]  # those that ask come first
            rows, asks = np.take_along_axis(leaves, columns, 1), np.take_along_axis(asks, columns, 1)
            leaves = np.where(leaves < 0, leaves[:, :1], leaves)
            ours, theirs = (self._vectors.take(some, 0).astype(np.float32) for some in (rows, leaves))
            similarity = ours @ theirs.transpose(0, 2, 1)
            np.copyto(similarity, -np.inf, where=groups[rows][:, :, None] == groups[leaves][:, None])
            askers, (leaf, row) = rows[asks], asks.nonzero()
            for _ in range(per_leaf):
                best = similarity.argmax(2)[asks]
                other, score, worst = leaves[leaf, best], similarity[leaf, row, best], scores[askers].argmin(1)
                better = (score > scores[askers, worst]) & (found[askers] != other[:, None]).all(1)
                places = askers[better], worst[better]
                found[places], scores[places] = other[better], score[better]
                similarity[leaf, row, best] = -np.inf

        for tree in range(self._trees):  # one at a time, since only the leaves of one tree share no vector
            map_threads(search, self._batches(tree, asking), "Searching for duplicates")
        return found

    def _batches(self, tree: int, asking: np.ndarray) -> list[np.ndarray]:
        """The leaves in which any vector asks."""
        leaves = self._leaves(tree)
        leaves = leaves[asking[leaves].any(1)]
        return [leaves[start : start + _LEAVES] for start in range(0, len(leaves), _LEAVES)]


def as_bytes(vectors: np.ndarray) -> np.ndarray:
    """The vectors at one length, and in a quarter of the memory."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.rint(vectors * (127 / (lengths + 1e-3))).astype(np.int8)
