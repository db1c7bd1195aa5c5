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
    movable = np.flatnonzero(where == FREE)
    ratios, rng = np.array(shares) / sum(shares), np.random.default_rng(seed)
    holds = loads[:, :required] > 0
    _cover(holds, loads, where, ratios, rng)
    _fill(loads, where, ratios, rng)
    _swap(_Exchanges(holds, loads, where, ratios), movable, ratios, rng)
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


class _Exchanges:
    """Exchanges of groups between two splits that lower the sum which `_fill` keeps low."""

    def __init__(self, holds: np.ndarray, loads: np.ndarray, where: np.ndarray, ratios: np.ndarray) -> None:
        self._holds, self._loads, self._where, self._ratios = holds, loads, where, ratios
        self._totals = _totals(loads, where, len(ratios))
        self._holders = _totals(holds, where, len(ratios))  # in each split, the groups that hold each class

    def make_best(self, drawn: np.ndarray, first: int, second: int) -> bool:
        """Make the best exchange among the drawn groups of two splits. False if none helps."""
        leaving, coming = (drawn[self._where[drawn] == split][:_SWAP_SAMPLE] for split in (first, second))
        change = self._change(leaving, coming, first, second)
        change[self._loses_class(first, leaving, coming) | self._loses_class(second, coming, leaving).T] = 0
        row, column = np.unravel_index(change.argmin(), change.shape)
        if change[row, column] > -1e-9:
            return False
        self._move(leaving[row : row + 1], first, second)
        self._move(coming[column : column + 1], second, first)
        return True

    def _change(self, leaving: np.ndarray, coming: np.ndarray, first: int, second: int) -> np.ndarray:
        """How the sum changes if a leaving group (rows) and a coming one (columns) change places.

        With gain = coming - leaving, the first split's total grows by gain and the second's shrinks by it.
        The change is then slope . gain + curvature * |gain| ** 2.
        """
        lost, won = _or_none(self._loads[leaving]), _or_none(self._loads[coming])
        slope = 2 * (self._totals[first] / self._ratios[first] - self._totals[second] / self._ratios[second])
        curvature = 1 / self._ratios[first] + 1 / self._ratios[second]
        gain_squared = (lost * lost).sum(1)[:, None] + (won * won).sum(1) - 2 * lost @ won.T
        return won @ slope - (lost @ slope)[:, None] + curvature * gain_squared

    def _loses_class(self, split: int, leaving: np.ndarray, coming: np.ndarray) -> np.ndarray:
        """Whether the leaving group (rows) is the split's last with a class that the coming one (columns) lacks."""
        last_with_class = (_or_none(self._holds[leaving]) > 0) & (self._holders[split] == 1)
        lacks_class = _or_none(self._holds[coming]) == 0
        return last_with_class @ lacks_class.T

    def _move(self, groups: np.ndarray, source: int, target: int) -> None:
        self._where[groups] = target
        for table, values in ((self._totals, self._loads), (self._holders, self._holds)):
            table[source] -= values[groups].sum(0)
            table[target] += values[groups].sum(0)


def _or_none(rows: np.ndarray) -> np.ndarray:
    """A last row of zeros stands for no group, which makes a plain move one of the exchanges."""
    return np.vstack([rows, np.zeros((1, rows.shape[1]))])


def _swap(exchanges: _Exchanges, movable: np.ndarray, ratios: np.ndarray, rng: np.random.Generator) -> None:
    """Try exchanges among randomly drawn groups, until several draws in a row bring nothing."""
    draw_size = min(len(movable), int(_SWAP_SAMPLE / ratios.min()))
    idle_rounds = 0
    for _ in range(_SWAP_ROUNDS):
        drawn = rng.choice(movable, draw_size, replace=False)
        helped = [exchanges.make_best(drawn, *splits) for splits in combinations(range(len(ratios)), 2)]
        idle_rounds = 0 if any(helped) else idle_rounds + 1
        if idle_rounds >= _SWAP_PATIENCE:
            return
