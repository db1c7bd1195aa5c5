"""Lots: images that follow one another by path, by file name or by group, and so may share one mistake."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from nodule_data.dataset.model import Sample


def name_order(name: str) -> str:
    """A sort key that puts `plate_9` before `plate_10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def lot_orders(samples: Sequence[Sample]) -> list[np.ndarray]:
    """The distinct orders of the images. The one by file name joins a lot that lies in several splits' folders."""
    paths = [name_order("/".join(sample.origin.photograph)) for sample in samples]
    names = [PurePosixPath(path).name for path in paths]
    groups = [(sample.group or "", path) for sample, path in zip(samples, paths, strict=True)]
    orders = (tuple(sorted(range(len(samples)), key=keys.__getitem__)) for keys in (paths, names, groups))
    return [np.array(order, int) for order in dict.fromkeys(orders)]


def best_run(merit: np.ndarray, orders: list[np.ndarray]) -> np.ndarray:
    """The images, next to each other in one of the orders, whose `merit` has the highest sum. There may be none."""
    runs = []
    for order in orders:
        total = np.append(0, merit[order].cumsum())
        end = int((total - np.minimum.accumulate(total)).argmax())
        start = end - int(total[end::-1].argmin())
        runs.append(order[start:end])
    return max(runs, key=lambda run: merit[run].sum())


def lot_name(samples: Sequence[Sample], images: np.ndarray) -> str:
    return " to ".join(dict.fromkeys((samples[images[0]].name, samples[images[-1]].name)))
