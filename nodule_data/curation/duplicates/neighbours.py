"""Nearest neighbours in n log n time, by a forest of random projections."""

import numpy as np

from nodule_data.system.parallel import map_threads

_LEAF = 256
_SMALL = 2048  # up to here, comparing all pairs is quicker
_DEPTH = 24
_BATCH = 1 << 13


class Forest:
    """Each tree sorts the vectors by the side of some random planes that they lie on, and cuts that order into leaves.

    Only vectors in one leaf are compared. They must be of about one length and centred on 0, and may be integers.
    """

    def __init__(self, vectors: np.ndarray, trees: int) -> None:
        self._vectors, self._trees = vectors, trees if len(vectors) > _SMALL else 1

    def _leaves(self, tree: int) -> list[np.ndarray]:
        """Grown anew for each search, since all the trees together would take as much memory as the vectors."""
        count, width = self._vectors.shape
        if count <= _SMALL:
            return [np.arange(count)]
        planes = np.linalg.qr(np.random.default_rng(tree).standard_normal((width, _DEPTH), np.float32)).Q
        powers = 2 ** np.arange(_DEPTH, dtype=np.float32)
        keys = np.empty(count, np.int32)
        for start in range(0, count, _BATCH):
            sides = self._vectors[start : start + _BATCH].astype(np.float32) @ planes > 0
            keys[start : start + _BATCH] = sides.astype(np.float32) @ powers
        return np.array_split(keys.argsort(), -(-count // _LEAF))

    def nearest(self, asking: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """A row for each vector: if it is marked in `asking`, up to `count` near ones outside its own group.

        They are in no order, and -1 fills the row.
        """
        found = np.full((len(asking), count), -1, np.int32)
        scores = np.full(found.shape, -np.inf, np.float32)
        per_leaf = -(-count // self._trees)

        def search(leaf: np.ndarray) -> None:
            askers = leaf[asking[leaf]]
            if not len(askers):
                return
            ours, theirs = (self._vectors.take(rows, 0).astype(np.float32) for rows in (askers, leaf))
            similarity = ours @ theirs.T
            np.putmask(similarity, groups[askers, None] == groups[leaf], -np.inf)
            rows = np.arange(len(askers))
            for _ in range(per_leaf):
                best = similarity.argmax(1)
                other, score, worst = leaf[best], similarity[rows, best], scores[askers].argmin(1)
                better = (score > scores[askers, worst]) & (found[askers] != other[:, None]).all(1)
                places = askers[better], worst[better]
                found[places], scores[places] = other[better], score[better]
                similarity[rows, best] = -np.inf

        for tree in range(self._trees):  # one at a time, since only the leaves of one tree share no vector
            map_threads(search, self._leaves(tree), "Searching for duplicates")
        return found


def as_bytes(vectors: np.ndarray) -> np.ndarray:
    """The vectors at one length, and in a quarter of the memory."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.rint(vectors * (127 / (lengths + 1e-3))).astype(np.int8)
