"""The network's output as candidate boxes, and the detections that are selected from them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nodule_data.inference.boxes import PEER_SHARE, Detections, suppress
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Prepared, Size
from nodule_data.inference.long_scratches import with_whole_scratches
from nodule_data.inference.outline_maps import OutlineMaps
from nodule_data.inference.seams import drop_slivers, merge_tiles

SCORING_CONF = 0.001  # predictions that are to be scored keep the whole precision-recall curve
# A barely trained model scores every cell a little above that. Of such noise, NMS sees only the strongest.
NOISE_CONF, NOISE_CANDIDATES = 0.02, 500


class Candidates(NamedTuple):
    """What the network saw, before NMS: enough to try other thresholds without running it again."""

    tiles: list[Detections]  # in the scaled image
    windows: np.ndarray
    size: Size
    maps: OutlineMaps | None = None  # None without outlines


def decode(card: ModelCard, image: Prepared, outputs: Iterator[tuple[np.ndarray, ...]], lowest: float) -> Candidates:
    """What `select` needs for any confidence from `lowest` up. Takes one of `outputs` for each of the image's tiles."""
    tiles, maps = [], []
    tiled = len(image.windows) > 1
    # A box has weaker voters. Across a seam it also has weaker pieces, and those have voters of their own.
    floor = max(lowest * PEER_SHARE ** (2 if tiled else 1), min(lowest, SCORING_CONF))
    for index, (window, (output, *tile_map)) in enumerate(zip(image.windows, outputs, strict=False)):
        found = _reaching(output, floor, window)
        tiles.append(drop_slivers(found, image.windows, index) if tiled else found)
        maps += tile_map
    unlearned = frozenset(label for label, name in enumerate(card.classes) if name in card.box_classes)
    outline_maps = OutlineMaps(maps, image.windows, len(card.classes), unlearned) if maps else None
    return Candidates(tiles, image.windows, image.size, outline_maps)


def select(card: ModelCard, candidates: Candidates, conf: float | None = None, iou: float | None = None) -> Detections:
    """Boxes in the original's pixels, strongest first. `conf` and `iou` replace the card's thresholds."""
    thresholds = np.array(card.thresholds(conf), np.float32)
    tiled = len(candidates.tiles) > 1
    floor = float(thresholds.min()) * (PEER_SHARE if tiled else 1)  # a weak piece may complete a strong one
    iou = card.iou if iou is None else iou
    tiles = [suppress(tile, floor, iou, card.agnostic, card.vote) for tile in candidates.tiles]
    found = merge_tiles(tiles, candidates.windows, card.agnostic, candidates.maps) if tiled else tiles[0]
    found = found.reaching(thresholds)
    size = np.array(candidates.size * 2, np.float32)
    return replace(found, xyxy=np.minimum(found.xyxy * (size / candidates.windows[-1, [2, 3, 2, 3]]), size))


def with_outlines(candidates: Candidates, found: Detections) -> Detections:
    """The boxes that `select` gave, each with its outline if its class has any. A scratch may grow, and score more."""
    maps = candidates.maps
    assert maps is not None
    size = np.array(candidates.size * 2, np.float32)
    zoom = size / candidates.windows[-1, [2, 3, 2, 3]]
    boxes = found.xyxy / zoom
    outlines = tuple(map(maps.outline, boxes, found.labels.tolist()))
    found = with_whole_scratches(replace(found, xyxy=boxes, outlines=outlines), maps)
    boxes = (found.xyxy * zoom).clip(0, size)
    outlines = tuple(
        tuple(np.minimum(np.maximum(ring * zoom[:2], box[:2]), box[2:]) for ring in outline)
        for box, outline in zip(boxes, found.outlines or (), strict=True)
    )
    return replace(found, xyxy=boxes, outlines=outlines)


def _reaching(output: np.ndarray, floor: float, window: np.ndarray) -> Detections:
    """One tile's candidates that score `floor` or more, in the scaled image and cut to the tile's `window`."""
    by_column = np.ascontiguousarray(output.T)  # which is how the networks store it
    all_scores = by_column[4:].ravel()
    (places,) = (all_scores >= floor).nonzero()
    if floor < NOISE_CONF and len(places) > NOISE_CANDIDATES:
        places = places[_without_excess_noise(all_scores[places])]
    labels, rows = np.divmod(places, len(output))
    origin, end = window[[0, 1, 0, 1], None], window[[2, 3, 2, 3], None]
    x0, y0, x1, y1 = corners = np.minimum(np.maximum(by_column[:4].take(rows, axis=1), 0) + origin, end)
    return Detections(corners.T, all_scores[places], labels).take((x0 < x1) & (y0 < y1))


def _without_excess_noise(scores: np.ndarray) -> np.ndarray:
    count = min(int(np.count_nonzero(scores >= NOISE_CONF)) + NOISE_CANDIDATES, len(scores))
    return np.sort(np.argpartition(-scores, count - 1)[:count])
