"""Anchor shapes, fitted to a dataset's boxes by k-means."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.cluster.vq import kmeans

ANCHORS_PER_CELL = 3
_SAMPLES = 4000
_JITTER = 0.1  # in log size: lets a set with fewer distinct boxes than anchors be clustered too
_SMALLEST = 2.0  # pixels


def fit_anchors(sizes: ArrayLike, levels: int = 3, seed: int = 0) -> NDArray[np.float32]:
    """Cluster (width, height) rows into (levels, 3, 2) anchors, smallest first.

    Boxes are matched to anchors by the ratio of their sides, so distances are taken between logarithms.
    """
    random = np.random.default_rng(seed)
    logs = np.log(np.maximum(np.asarray(sizes, np.float64).reshape(-1, 2), _SMALLEST))
    points = random.choice(logs, _SAMPLES) + random.normal(0, _JITTER, (_SAMPLES, 2))
    centres, _ = kmeans(points, levels * ANCHORS_PER_CELL, iter=5, seed=seed)
    centres = np.resize(centres, (levels * ANCHORS_PER_CELL, 2))  # scipy drops a cluster that falls empty
    return np.exp(centres[centres.sum(1).argsort()]).astype(np.float32).reshape(levels, ANCHORS_PER_CELL, 2)
