"""The public sets, split as every training benchmark uses them."""

import re
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from nodule_data import read_dataset, split
from nodule_data.dataset.model import Dataset
from nodule_data.runs.recipe import Recipe
from nodule_data.train.train import training_data

TILE_GAP = 300  # the exposures of one magnetic tile have numbers that are closer together than this


def splits_of(folder: Path) -> Dataset:
    """The set's own splits, without the training images that leak. A set that has none is split 60/20/20."""
    dataset = read_dataset(folder)
    if folder.name == "magnetic-tile":
        dataset = _grouped_by_tile(dataset)
    if "train" not in dataset.splits:
        dataset = split(dataset, (60, 20, 20))
    return training_data(dataset, Recipe()).subset("train", "val", "test")


def _grouped_by_tile(dataset: Dataset) -> Dataset:
    numbers = [int(re.findall(r"num_(\d+)", sample.name)[0]) for sample in dataset.samples]
    ordered = np.unique(numbers)
    tiles = np.searchsorted(ordered[1:][np.diff(ordered) > TILE_GAP], numbers, side="right")
    samples = (replace(sample, group=f"tile {tile}") for sample, tile in zip(dataset.samples, tiles, strict=True))
    return replace(dataset, samples=tuple(samples))
