"""Read, split, tile, flip and write, in the order that cannot leak: copies are made only after the split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypedDict, Unpack

from nodule_data.converters.read import Data, read_dataset
from nodule_data.converters.table import writer_named
from nodule_data.converters.write import ImageMode, write_dataset
from nodule_data.curation.flips import expand, parse_flips
from nodule_data.curation.tiles import check_tiling, tile
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.output import StrPath, check_destination


class StepKeywords(TypedDict, total=False):
    """The fields of `Steps`, as `convert` takes them."""

    split: str | Sequence[float] | None
    group: str | None
    keep: Dataset | StrPath | None
    folds: int | None
    tile: int | None
    overlap: float
    empty: float
    flip: str | Sequence[str] | None
    flip_splits: str | Sequence[str]
    seed: int
    lazy: bool


@dataclass(frozen=True, kw_only=True)
class Steps:
    """What is done between reading and writing. A bad value is refused at once, before any long work."""

    split: str | Sequence[float] | None = None  # ratios, to split anew
    group: str | None = None
    keep: Dataset | StrPath | None = None
    folds: int | None = None
    tile: int | None = None  # a tile's side
    overlap: float = 0.2
    empty: float = 0.1
    flip: str | Sequence[str] | None = None
    flip_splits: str | Sequence[str] = ("train",)
    seed: int = 0
    lazy: bool = False  # has no effect: flips and tiles never hold boxes of their own

    def __post_init__(self) -> None:
        if self.flip:
            parse_flips(self.flip)
        if self.tile is not None:
            check_tiling(self.tile, self.overlap, self.empty)


def convert(
    data: Data,
    out: StrPath,
    to: str | None = None,
    *,
    images: ImageMode = "copy",
    overwrite: bool = False,
    options: ReadOptions | None = None,
    **keywords: Unpack[StepKeywords],
) -> Dataset:
    """Write `data` (several sources are merged) to `out` in the format `to`, by default its own.

    The source's splits are kept, unless `split` asks for new ones. With `group`, `keep` or `folds`, images that have
    no split yet are given one.
    """
    if to:
        writer_named(to)
    steps = Steps(**keywords)
    sources: Any = data.sources if isinstance(data, Dataset) else [data] if isinstance(data, str | PathLike) else data
    check_destination(out, overwrite, filter(os.path.exists, sources))

    dataset = _read_and_split(data, steps, options)
    if steps.tile is not None:
        dataset = tile(dataset, steps.tile, steps.overlap, steps.empty, steps.seed)
    if steps.flip:
        dataset = expand(dataset, steps.flip, steps.flip_splits)
    return write_dataset(dataset, out, to or dataset.format, images, overwrite)


def _read_and_split(data: Data, steps: Steps, options: ReadOptions | None) -> Dataset:
    # Splitting is imported only if needed: numpy and OpenCV take longer to load than a small conversion takes.
    if any(option is not None for option in (steps.split, steps.group, steps.keep, steps.folds)):
        from nodule_data.curation.split.split import split

        anew = steps.split is not None
        return split(data, steps.split, steps.seed, steps.group, steps.keep, steps.folds, options=options, anew=anew)
    dataset = read_dataset(data, options)
    if len(dataset.sources) > 1 and len(dataset.splits) > 1:  # one source's train may be another's test
        from nodule_data.curation.split.split import close_leaks

        return close_leaks(dataset)
    return dataset
