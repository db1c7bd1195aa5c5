"""Read, split, tile, flip and write, in the order that cannot leak: copies are made only after the split."""

import logging
import os
from collections.abc import Sequence
from os import PathLike
from typing import Any

from nodule_data.converters.read import Data, read_dataset
from nodule_data.converters.table import format_named
from nodule_data.converters.write import ImageMode, write_dataset
from nodule_data.curation.flips import expand, parse_flips
from nodule_data.curation.split.fold_lists import write_fold_lists
from nodule_data.curation.tiles import check_tiling
from nodule_data.curation.tiles import tile as cut_tiles
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.output import StrPath, check_destination

log = logging.getLogger(__name__)


def convert(
    data: Data,
    out: StrPath,
    to: str | None = None,
    *,
    split: str | Sequence[float] | None = None,
    group: str | None = None,
    keep: Dataset | StrPath | None = None,
    folds: int | None = None,
    tile: int | None = None,
    overlap: float = 0.2,
    empty: float = 0.1,
    flip: str | Sequence[str] | None = None,
    flip_splits: str | Sequence[str] = ("train",),
    seed: int = 0,
    images: ImageMode = "copy",
    overwrite: bool = False,
    options: ReadOptions | None = None,
    lazy: bool = False,
) -> Dataset:
    """Write `data` (several sources are merged) to `out` in the format `to`, by default its own.

    The source's splits are kept, unless `split`, `group`, `keep` or `folds` asks for new ones. `lazy` is `expand`'s.
    """
    if to:
        format_named(to)
    if flip:
        parse_flips(flip)
    if tile is not None:
        check_tiling(tile, overlap, empty)
    sources: Any = data.sources if isinstance(data, Dataset) else [data] if isinstance(data, str | PathLike) else data
    check_destination(out, overwrite, filter(os.path.exists, sources))

    # Splitting is imported only if needed: numpy and OpenCV take longer to load than a small conversion takes.
    if any(option is not None for option in (split, group, keep, folds)):
        from nodule_data.curation.split.split import split as split_dataset

        dataset = split_dataset(data, split, seed, group, keep, folds, options=options)
    else:
        dataset = read_dataset(data, options)
        if len(dataset.sources) > 1 and len(dataset.splits) > 1:  # one source's train may be another's test
            from nodule_data.curation.split.split import close_leaks

            dataset = close_leaks(dataset)
    if tile is not None:
        dataset = cut_tiles(dataset, tile, overlap, empty, seed)
    if flip:
        dataset = expand(dataset, flip, flip_splits, lazy=lazy)
    to = to or dataset.format
    if to == "yolo" and "val" not in dataset.splits and not folds:
        log.info("Ultralytics trains only with a val split, and this dataset has none. For one, add --split 80/10/10.")
    return write_dataset(dataset, out, to, images, overwrite, finish=write_fold_lists)
