"""The tiles of one image, and which pieces of its defects are labelled on them."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from nodule_data.curation.clipped_boxes import cut_box
from nodule_data.curation.derived_boxes import DerivedBoxes
from nodule_data.dataset.geometry import area, derive
from nodule_data.dataset.model import Box, Sample, Transform
from nodule_data.dataset.windows import tile_windows

# A cut piece is labelled if it is this share of its box, or if it is this long: a scratch can cross many tiles.
_MIN_SHARE, _MIN_SIDE = 0.25, 32


@lru_cache(64)  # so that the tiles of images of one size share their windows
def grid(width: int, height: int, size: int, overlap: float) -> list[Transform]:
    return tile_windows(width, height, size, int(size * overlap))


def cut_boxes(sample: Sample, window: Transform) -> list[Box]:
    """The boxes of one window, in its frame, without slivers."""
    return [piece for index, piece in _pieces(sample.boxes, window) if _recognisable(piece, sample.boxes[index])]


def _pieces(boxes: Sequence[Box], window: Transform) -> Iterator[tuple[int, Box]]:
    left, top, right, bottom = window.x, window.y, window.x + window.width, window.y + window.height
    for index, box in enumerate(boxes):
        x0, y0, x1, y1 = box.xyxy
        if x0 < right and x1 > left and y0 < bottom and y1 > top and (piece := cut_box(box, window)):
            yield index, piece


def _recognisable(piece: Box, whole: Box) -> bool:
    (x0, y0, x1, y1), (left, top, right, bottom) = piece.xyxy, whole.xyxy
    wide, tall = x1 - x0 >= min(_MIN_SIDE, (right - left) / 2), y1 - y0 >= min(_MIN_SIDE, (bottom - top) / 2)
    return (wide and tall) or area(piece.xyxy) >= _MIN_SHARE * area(whole.xyxy)


def cut_tiles(sample: Sample, windows: list[Transform], empty: float, seed: int) -> Iterator[Sample]:
    """The tiles with defects, and the share `empty` of the others."""
    wholes = tuple(sample.boxes)
    pieces = [list(_pieces(wholes, window)) for window in windows]
    largest: dict[int, float] = {}  # a box's largest piece is always labelled, so that no defect is lost
    for index, piece in (pair for cut in pieces for pair in cut):
        largest[index] = max(largest.get(index, 0), area(piece.xyxy))
    # A tile with only a sliver is neither a defect nor clean background, so it does not count as empty.
    blank = [number for number, cut in enumerate(pieces) if not cut or empty == 1]
    rng = random.Random(f"{seed} {sample.origin.name}")
    count = min(math.floor(empty * len(blank) + rng.random()), len(blank))
    chosen = set(rng.sample(blank, count if largest else max(count, 1)))
    for number, (window, cut) in enumerate(zip(windows, pieces, strict=True)):
        shown = tuple(
            wholes[i] for i, piece in cut if _recognisable(piece, wholes[i]) or area(piece.xyxy) == largest[i]
        )
        if shown or number in chosen:
            tile = derive(sample, window, f"_x{window.x}_y{window.y}", ())
            yield replace(tile, boxes=DerivedBoxes(cut_box, shown, window)) if shown else tile
