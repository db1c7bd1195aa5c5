"""One defect for each scratch. Boxes alone do not give that, but the map shows where each one runs.

A scratch that is longer than those in training gets only weak boxes, on pieces of it. So a thin outline is followed
from both ends, step by step, while the map shows a thin line. And slanting scratches that lie side by side share a box,
so they are parted.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from nodule_data.dataset.outlines import Outline, outline_length
from nodule_data.dataset.scratches import is_thin, lies_on, mean_width, outline_shape, shape_outline
from nodule_data.inference.boxes import Detections
from nodule_data.inference.outline_maps import MAP_STEP, OutlineMaps

PIECE_CONF = 0.05  # a piece with this score is followed, whatever the threshold. A weaker one never is

_LEAST_STEP, _STEP_WIDTHS = 16, 4  # a step's length: in input pixels, and in widths of the scratch
_LANE_WIDTHS = 4  # of the strip ahead that a step looks at
_TURNS = np.radians([0, 35, -35, 70, -70])  # the ways that a step tries, in this order
_FULLEST = 0.6  # the share of that strip that a line may cover. More is a patch
_TIP = 2 * MAP_STEP  # the points this near to the furthest one give the next tip
_ONLY_A_PIECE = 1 / 3  # if a scratch goes on by this share of its outline's length, the box's score means little
_BESIDE = 0.5  # parts lie side by side if this share of the smaller one is level with the larger


class _Defect(NamedTuple):
    xyxy: np.ndarray
    score: float
    label: int
    outline: Outline
    by_map: bool = False  # it is a scratch that the map has made longer, or parted from another

    def covers(self, other: "_Defect") -> bool:
        alike = self.by_map and self.label == other.label and bool(other.outline)
        return alike and lies_on(other.outline, self.outline)


class _Step(NamedTuple):
    tip: np.ndarray
    chance: float  # that the points which it passed are on a defect


def with_whole_scratches(found: Detections, maps: OutlineMaps) -> Detections:
    """`found` has outlines, and comes strongest first. The strongest piece of a scratch grows, and the others go."""
    kept: list[_Defect] = []
    scratches: list[_Defect] = []
    for seen in map(_Defect, found.xyxy, found.scores.tolist(), found.labels.tolist(), found.outlines or ()):
        may_grow = seen.score >= PIECE_CONF
        for piece in _parted(seen) if may_grow else [seen]:
            if any(scratch.covers(piece) for scratch in scratches):
                continue
            defect = _followed(piece, maps) if may_grow else piece
            if defect.by_map:
                if any(map(defect.covers, kept)):  # a stronger box has found it already
                    continue
                scratches.append(defect)
            kept.append(defect)
    if not kept:
        return found
    xyxy, scores, labels, outlines, _ = zip(*sorted(kept, key=lambda defect: -defect.score), strict=True)
    return Detections(np.array(xyxy, np.float32), np.array(scores, np.float32), np.array(labels), outlines)


def _parted(defect: _Defect) -> list[_Defect]:
    """A thin part that lies beside the largest is another scratch. Parts that follow each other are one."""
    if len(defect.outline) < 2 or not _is_scratch(defect.outline[:1]):
        return [defect]
    first, last = _ends(defect.outline[:1])
    own = [defect.outline[0]]
    others: list[np.ndarray] = []
    for ring in defect.outline[1:]:
        along = (ring - first) @ (last - first) / np.square(last - first).sum()
        is_beside = np.ptp(along.clip(0, 1)) > _BESIDE * np.ptp(along)
        (others if is_beside and _is_scratch((ring,)) else own).append(ring)
    if not others:
        return [defect]
    outlines = tuple(own), *((ring,) for ring in others)
    return [defect._replace(xyxy=_bounds(*outline), outline=outline, by_map=True) for outline in outlines]


def _followed(piece: _Defect, maps: OutlineMaps) -> _Defect:
    if not _is_scratch(piece.outline):
        return piece
    first, last = _ends(piece.outline)
    width = max(mean_width(piece.outline), MAP_STEP)
    paths, chances = [], []
    for tip, other in ((first, last), (last, first)):
        if steps := list(_steps(tip, other, width, maps, piece.label)):
            paths.append(shapely.LineString([tip, *(step.tip for step in steps)]))
            chances += [step.chance for step in steps]
    if not paths:
        return piece
    strokes = shapely.buffer(paths, width / 2, cap_style="square", join_style="bevel")
    outline = shape_outline(shapely.union_all([outline_shape(piece.outline), *strokes]))
    was_a_piece = shapely.length(paths).sum() >= _ONLY_A_PIECE * math.dist(first, last)
    score = max(piece.score, float(np.mean(chances))) if was_a_piece else piece.score
    return _Defect(_bounds(*outline, piece.xyxy.reshape(2, 2)), score, piece.label, outline, by_map=True)


def _steps(tip: np.ndarray, other_end: np.ndarray, width: float, maps: OutlineMaps, label: int) -> Iterator[_Step]:
    """From `tip` to the end of the line, or until it comes back to where it has been."""
    length, half_lane = max(_LEAST_STEP, _STEP_WIDTHS * width), _LANE_WIDTHS * width / 2
    heading, passed, reach = _unit(tip - other_end), [other_end], math.hypot(length, half_lane)
    while np.square(passed - tip).sum(1).min() > (length / 4) ** 2:
        points, chances = maps.foreground(np.concatenate([tip - reach, tip + reach]), label)
        for way in _turned(heading):
            if step := _step(points - tip, chances, way, length, half_lane):
                break
        else:
            return
        passed.append(tip)
        # Half of each turn, so that a scratch which crosses this one does not lead it astray.
        tip, heading = tip + step.tip, _unit(way + _unit(step.tip))
        yield step._replace(tip=tip)


def _step(points: np.ndarray, chances: np.ndarray, way: np.ndarray, length: float, half_lane: float) -> _Step | None:
    """Counted from the tip. None for under half a step, since a map is vague about where a line ends."""
    along, across = points @ way, points @ (-way[1], way[0])
    ahead = (along > 0) & (along <= length) & (np.abs(across) <= half_lane)
    points, along = points[ahead], along[ahead]
    goes_on = len(set((along // MAP_STEP).tolist())) * MAP_STEP >= length / 2
    if not goes_on or len(points) * MAP_STEP**2 > _FULLEST * length * 2 * half_lane:
        return None
    return _Step(points[along > along.max() - _TIP].mean(0), float(chances[ahead].mean()))


def _is_scratch(outline: Outline) -> bool:
    return is_thin(outline) and outline_length(outline) >= _LEAST_STEP


def _ends(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate(outline)
    first = points[np.square(points - points[0]).sum(1).argmax()]
    return first, points[np.square(points - first).sum(1).argmax()]


def _turned(heading: np.ndarray) -> np.ndarray:
    angles = math.atan2(heading[1], heading[0]) + _TURNS
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.hypot(*vector)


def _bounds(*rings: np.ndarray) -> np.ndarray:
    points = np.concatenate(rings)
    return np.concatenate([points.min(0), points.max(0)])
