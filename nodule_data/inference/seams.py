"""One detection for each defect, however many tiles saw it or a piece of it."""

import numpy as np

from nodule_data.inference.boxes import PEER_SHARE, Detections, concatenate, paired_iou
from nodule_data.inference.outline_maps import OutlineMaps

_MARGIN = 3.0  # a box this close to a seam, in input pixels, is taken to be cut by it
_SAME = 0.45  # the IoU, inside the area that two tiles share, at which their boxes show one defect


def drop_slivers(found: Detections, windows: np.ndarray, tile: int) -> Detections:
    """Leave out what a seam cuts if the tile beyond that seam sees more of it."""
    keep = np.ones(len(found.scores), bool)
    for low, high in ((0, 2), (1, 3)):
        starts, ends = windows[:, low], windows[:, high]
        near, far = found.xyxy[:, low], found.xyxy[:, high]
        if (later := starts[starts > starts[tile]]).size:
            keep &= (far < ends[tile] - _MARGIN) | (near <= later.min() + _MARGIN)
        if (earlier := ends[ends < ends[tile]]).size:
            keep &= (near > starts[tile] + _MARGIN) | (far >= earlier.max() - _MARGIN)
    return found.take(keep)


def merge_tiles(
    tiles: list[Detections], windows: np.ndarray, agnostic: bool, maps: OutlineMaps | None = None
) -> Detections:
    """Join the detections of overlapping tiles. `windows` holds each tile's corners, in the same frame."""
    found = concatenate(tiles)
    tile_of = np.repeat(np.arange(len(tiles)), [len(tile.scores) for tile in tiles])
    seams = windows[tile_of]
    outline = np.concatenate([windows[:, :2].min(0), windows[:, 2:].max(0)])
    cut = ((np.abs(found.xyxy - seams) <= _MARGIN) & (seams != outline)).any(1)

    keep = np.ones(len(tile_of), bool)
    groups, echoes = _group(_matches(found, tile_of, windows, agnostic, cut, maps), found.scores, tile_of)
    keep[list(echoes)] = False
    for members in groups:
        strongest, *others = members
        keep[others] = False
        if whole := [row for row in members if not cut[row]]:
            found.xyxy[strongest] = np.average(found.xyxy[whole], axis=0, weights=found.scores[whole])
        else:
            found.xyxy[strongest] = *found.xyxy[members, :2].min(0), *found.xyxy[members, 2:].max(0)
    rows = np.flatnonzero(keep)
    return found.take(rows[np.argsort(-found.scores[rows], kind="stable")])


def _group(
    matches: list[tuple[int, int]], scores: np.ndarray, tile_of: np.ndarray
) -> tuple[set[tuple[int, ...]], set[int]]:
    """The groups of rows that show one defect, each with its strongest row first; and the echoes.

    An echo is a box that matches a far stronger one. It is dropped, and has no say in that box's shape.
    """
    group_of: dict[int, tuple[int, ...]] = {}
    echoes: set[int] = set()
    for strong, weak in matches:
        if strong in echoes or weak in echoes:
            continue
        both = group_of.get(strong, (strong,)) + group_of.get(weak, (weak,))
        members = tuple(sorted(both, key=lambda row: -scores[row]))
        # Two boxes from one tile are two defects. This also passes over rows that are in one group already.
        one_from_each_tile = len({tile_of[row] for row in members}) == len(members)
        if scores[weak] < scores[members[0]] * PEER_SHARE:
            if weak not in group_of:
                echoes.add(weak)
        elif one_from_each_tile:
            group_of.update(dict.fromkeys(members, members))
    return set(group_of.values()), echoes


def _matches(
    found: Detections,
    tile_of: np.ndarray,
    windows: np.ndarray,
    agnostic: bool,
    cut: np.ndarray,
    maps: OutlineMaps | None,
) -> list[tuple[int, int]]:
    """Rows from two tiles that agree where both tiles can see, as (stronger, weaker); the surest pairs first."""
    bounds = np.searchsorted(tile_of, np.arange(len(windows) + 1))
    pairs = [np.empty((0, 2), np.intp)]
    for a in range(len(windows)):
        lows, highs = np.maximum(windows[a, :2], windows[:, :2]), np.minimum(windows[a, 2:], windows[:, 2:])
        for b in a + 1 + np.flatnonzero((lows < highs).all(1)[a + 1 :]):
            sides = []
            for tile in (a, b):
                seen = found.xyxy[bounds[tile] : bounds[tile + 1]].clip(np.tile(lows[b], 2), np.tile(highs[b], 2))
                inside = np.flatnonzero((seen[:, :2] < seen[:, 2:]).all(1))
                sides.append((bounds[tile] + inside, seen[inside]))
            (rows_a, seen_a), (rows_b, seen_b) = sides
            i, j = np.nonzero(((seen_a[:, None, :2] < seen_b[:, 2:]) & (seen_a[:, None, 2:] > seen_b[:, :2])).all(2))
            both = np.stack([rows_a[i], rows_b[j]], axis=1)
            alike = agnostic | (found.labels[both[:, 0]] == found.labels[both[:, 1]])
            same = alike & (paired_iou(seen_a[i], seen_b[j]) >= _SAME)
            if maps:  # the pieces of a slanting scratch have boxes that hardly agree, but their outlines do
                for pair in np.flatnonzero(alike & ~same & cut[both].all(1)):
                    boxes = np.stack([seen_a[i[pair]], seen_b[j[pair]]])
                    same[pair] = maps.iou((a, int(b)), boxes, found.labels[both[pair]].tolist()) >= _SAME
            pairs.append(both[same])
    rows = np.concatenate(pairs)
    rows = np.take_along_axis(rows, np.argsort(-found.scores[rows], axis=1, kind="stable"), axis=1)
    return rows[np.lexsort(-found.scores[rows].T)].tolist()
