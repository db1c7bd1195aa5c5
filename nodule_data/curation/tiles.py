"""Overlapping tiles of large images. `geometry.box_to_original` leads back through `Sample.origin.transform`."""

import math
import random
from collections.abc import Iterator

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset
from nodule_data.curation.clipped_boxes import cut_box
from nodule_data.curation.split.name_groups import distinct_names
from nodule_data.dataset.geometry import area, derive
from nodule_data.dataset.model import UNSPLIT, Box, Dataset, Sample, Transform
from nodule_data.dataset.options import ReadOptions
from nodule_data.dataset.windows import tile_windows
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.progress import track

MIN_SIZE, MAX_OVERLAP = 32, 0.9
# A cut piece is labelled if it is this share of its box, or if it is this long: a scratch can cross many tiles.
_MIN_SHARE, _MIN_SIDE = 0.25, 32


def check_tiling(size: int, overlap: float, empty: float) -> None:
    if size < MIN_SIZE or not 0 <= overlap <= MAX_OVERLAP or not 0 <= empty <= 1:
        raise NoduleError(
            f"Cannot tile with size {size}, overlap {overlap} and empty share {empty}. Give a size of {MIN_SIZE} px "
            f"or more, an overlap from 0 to {MAX_OVERLAP} and an empty share from 0 to 1."
        )


def tile(
    data: Data,
    size: int = 640,
    overlap: float = 0.2,
    empty: float = 0.1,
    seed: int = 0,
    *,
    options: ReadOptions | None = None,
) -> Dataset:
    """Cut images into tiles that overlap by at least the share `overlap`. A tile stays in its image's split.

    Of each image's tiles without a defect, the share `empty` is kept. Val and test keep them all, so that false
    alarms still count.
    """
    check_tiling(size, overlap, empty)
    dataset = read_dataset(data, options)
    if UNSPLIT in dataset.splits:
        # A later split could not tell from their tiles that two images are copies, so their groups are noted now.
        from nodule_data.curation.split.split import close_leaks

        dataset = close_leaks(dataset)
    samples: list[Sample] = []
    for sample in track(dataset.samples, "Tiling", len(dataset.samples)):
        windows = tile_windows(sample.width, sample.height, size, int(size * overlap))
        share = 1 if sample.split in ("val", "test") else empty
        samples.extend(_tiles(sample, windows, share, seed) if len(windows) > 1 else [sample])
    tiled = replace(dataset, samples=distinct_names(samples, dataset.samples))
    message = (
        f"{len(dataset.samples):,} images with {dataset.box_count:,} boxes became {len(samples):,} tiles with "
        f"{tiled.box_count:,}. Every box is on a tile, and one in an overlap is on several."
    )
    return replace(
        tiled,
        findings=(*dataset.findings, Finding("tiled", "info", ", ".join(dataset.sources), message)),
        recipe={**dataset.recipe, "tile": {"size": size, "overlap": overlap, "empty": empty, "seed": seed}},
    )


def cut_boxes(sample: Sample, window: Transform) -> list[Box]:
    """The boxes of one window, in its frame, without slivers."""
    return [piece for index, piece in _pieces(sample, window) if _recognisable(piece, sample.boxes[index])]


def _pieces(sample: Sample, window: Transform) -> Iterator[tuple[int, Box]]:
    left, top, right, bottom = window.x, window.y, window.x + window.width, window.y + window.height
    for index, box in enumerate(sample.boxes):
        x0, y0, x1, y1 = box.xyxy
        if x0 < right and x1 > left and y0 < bottom and y1 > top and (piece := cut_box(box, window)):
            yield index, piece


def _recognisable(piece: Box, whole: Box) -> bool:
    (x0, y0, x1, y1), (left, top, right, bottom) = piece.xyxy, whole.xyxy
    wide, tall = x1 - x0 >= min(_MIN_SIDE, (right - left) / 2), y1 - y0 >= min(_MIN_SIDE, (bottom - top) / 2)
    return (wide and tall) or area(piece.xyxy) >= _MIN_SHARE * area(whole.xyxy)


def _tiles(sample: Sample, windows: list[Transform], empty: float, seed: int) -> Iterator[Sample]:
    pieces = [list(_pieces(sample, window)) for window in windows]
    largest: dict[int, float] = {}  # a box's largest piece is always labelled, so that no defect is lost
    for index, piece in (pair for cut in pieces for pair in cut):
        largest[index] = max(largest.get(index, 0), area(piece.xyxy))
    # A tile with only a sliver is neither a defect nor clean background, so it does not count as empty.
    blank = [number for number, cut in enumerate(pieces) if not cut or empty == 1]
    rng = random.Random(f"{seed} {sample.origin.name}")
    count = min(math.floor(empty * len(blank) + rng.random()), len(blank))
    chosen = set(rng.sample(blank, count if largest else max(count, 1)))
    for number, (window, cut) in enumerate(zip(windows, pieces, strict=True)):
        boxes = [piece for i, piece in cut if _recognisable(piece, sample.boxes[i]) or area(piece.xyxy) == largest[i]]
        if boxes or number in chosen:
            yield derive(sample, window, f"_x{window.x}_y{window.y}", boxes)
