"""Deal whole groups into splits so that each split gets its share of every class and of every level of crowding."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from nodule_data.dataset.model import Sample

FREE = -1
_CROWDING_LEVELS = 4
_CROWDING_WEIGHT = 0.3  # against 1 for a class
_IMAGES_WEIGHT = 2.0
_SWAP_ROUNDS, _SWAP_SAMPLE, _SWAP_PATIENCE = 300, 128, 8


def stratify(
    samples: Sequence[Sample], groups: Sequence[int], shares: Sequence[float], seed: int, held: Sequence[int]
) -> list[int]:
    """For each sample, the index of its split in `shares`. `held` has that index already, or FREE."""
    if not samples:
        return []
    _, group = np.unique(groups, return_inverse=True)
    loads, required = _loads(samples, group)
    where = np.full(len(loads), FREE)
    np.maximum.at(where, group, held)
    movable = where == FREE
    ratios, rng = np.array(shares) / sum(shares), np.random.default_rng(seed)
    holds = loads[:, :required] > 0
    _cover(holds, loads, where, ratios, rng)
    _fill(loads, where, ratios, rng)
    _swap(holds, loads, where, movable, ratios, rng)
    return where[group].tolist()


def _loads(samples: Sequence[Sample], group: np.ndarray) -> tuple[np.ndarray, int]:
    """Each group's weighted share of the images, of each class and of each crowding level.

    Every split should hold some of the leading columns, whose number is returned too.
    """
    counts = np.array([len(sample.boxes) for sample in samples])
    labels = sorted({box.label for sample in samples for box in sample.boxes})
    column = {label: index for index, label in enumerate(labels, 1)}
    required = 1 + len(labels)
    edges = np.quantile(counts[counts > 0], np.arange(1, _CROWDING_LEVELS) / _CROWDING_LEVELS) if labels else []
    level = np.searchsorted([0, *edges], counts)  # good images have a level of their own
    loads = np.zeros((group.max() + 1, required + _CROWDING_LEVELS + 1), np.float32)
    columns = np.fromiter((column[box.label] for sample in samples for box in sample.boxes), np.int32)
    for rows, cells in ((group, 0 * group), (np.repeat(group, counts), columns), (group, required + level)):
        np.add.at(loads, (rows, cells), np.float32(1))
    loads /= np.maximum(loads.sum(0), 1)
    loads[:, 0] *= _IMAGES_WEIGHT
    loads[:, required:] *= _CROWDING_WEIGHT
    return loads, required


def _totals(values: np.ndarray, where: np.ndarray, splits: int) -> np.ndarray:
    return np.stack([values[where == split].sum(0, dtype=float) for split in range(splits)])


def _cover(
    holds: np.ndarray, loads: np.ndarray, where: np.ndarray, ratios: np.ndarray, rng: np.random.Generator
) -> None:
    """Give every split one group of each class, rarest class and largest split first."""
    present = _totals(holds, where, len(ratios)) > 0
    spare = holds[where == FREE].sum(0)
    for column in np.argsort(spare, kind="stable"):
        for split in np.argsort(-ratios, kind="stable"):
            if present[split, column] or not spare[column]:
                continue
            options = rng.permutation(np.flatnonzero(holds[:, column] & (where == FREE)))[:_SWAP_SAMPLE]
            # Spare the groups whose other classes are scarce and are needed elsewhere, and those too big to fit.
            scarce = present[split] & (spare <= (~present).sum(0))
            too_big = loads[options, 0] > _IMAGES_WEIGHT * ratios[split]
            chosen = options[np.argmin(2 * holds[options][:, scarce].sum(1) + too_big)]
            where[chosen] = split
            present[split] |= holds[chosen]
            spare -= holds[chosen]


def _fill(loads: np.ndarray, where: np.ndarray, ratios: np.ndarray, rng: np.random.Generator) -> None:
    """Place the free groups, roughly heaviest first, each where it adds least to sum(total ** 2 / ratio)."""
    free = np.flatnonzero(where == FREE)
    weights = np.einsum("ij,ij->i", loads, loads)
    totals = _totals(loads, where, len(ratios))
    for index in free[np.argsort(-weights[free] * rng.lognormal(0, 1, len(free)))].tolist():
        load = loads[index]
        where[index] = split = ((totals @ load + weights[index] / 2) / ratios).argmin()
        totals[split] += load


def _swap(
    holds: np.ndarray,
    loads: np.ndarray,
    where: np.ndarray,
    movable: np.ndarray,
    ratios: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Exchange or move groups while that lowers the same sum. No split gives up its last group of a class."""
    totals, holders = _totals(loads, where, len(ratios)), _totals(holds, where, len(ratios))
    pool = np.flatnonzero(movable)
    nothing = np.zeros((1, loads.shape[1]))
    idle = 0
    for _ in range(_SWAP_ROUNDS):
        idle += 1
        drawn = rng.choice(pool, min(len(pool), int(_SWAP_SAMPLE / ratios.min())), replace=False)
        for a, b in combinations(range(len(ratios)), 2):
            from_a, from_b = (drawn[where[drawn] == split][:_SWAP_SAMPLE] for split in (a, b))
            x, y = np.vstack([loads[from_a], nothing]), np.vstack([loads[from_b], nothing])
            slope = 2 * (totals[a] / ratios[a] - totals[b] / ratios[b])
            distance = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
            change = y @ slope - (x @ slope)[:, None] + distance * (1 / ratios[a] + 1 / ratios[b])
            change[((x[:, : holds.shape[1]] > 0) & (holders[a] == 1)) @ (y[:, : holds.shape[1]] == 0).T] = 0
            change[(x[:, : holds.shape[1]] == 0) @ ((y[:, : holds.shape[1]] > 0) & (holders[b] == 1)).T] = 0
            i, j = np.unravel_index(change.argmin(), change.shape)
            if change[i, j] > -1e-9:
                continue
            idle = 0
            for moved, source, target in ((from_a[i : i + 1], a, b), (from_b[j : j + 1], b, a)):
                where[moved] = target
                for table, values in ((totals, loads), (holders, holds)):
                    table[source] -= values[moved].sum(0)
                    table[target] += values[moved].sum(0)
        if idle >= _SWAP_PATIENCE:
            return
