"""A scratch that is longer than those in training gets only weak boxes, on pieces of it. Its map shows all of it.

So a thin outline is followed from both ends, step by step, for as long as the map shows a thin line there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from nodule_data.dataset.outlines import Outline, outline_area
from nodule_data.inference.boxes import Detections
from nodule_data.inference.outline_maps import MAP_STEP, OutlineMaps

PIECE_CONF = 0.1  # a piece with this score is followed, whatever the threshold. A weaker one never is

_THIN = 5  # a scratch is at least this many times as long as it is wide
_LEAST_STEP, _STEP_WIDTHS = 16, 4  # a step's length: in input pixels, and in widths of the scratch
_LANE_WIDTHS = 4  # of the strip ahead that a step looks at
_FULLEST = 0.6  # the share of that strip that a line may cover. More is a patch
_TIP = 2 * MAP_STEP  # the points this near to the furthest one give the next tip
_MOST_STEPS = 500  # a scratch may run in a circle
_ONLY_A_PIECE = 1 / 3  # if a scratch goes on by this share of its outline's length, the box's score means little
_ON_IT = 0.5  # an outline with this share of its area on a scratch is a part of it


class _Step(NamedTuple):
    tip: np.ndarray
    chance: float  # that the points which it passed are on a defect


class _Scratch(NamedTuple):
    shape: shapely.Geometry
    surroundings: shapely.Geometry
    score: float  # by the map, or 0 if it is hardly longer than its box

    def holds(self, outline: Outline) -> bool:
        shape = _shape_of(outline)
        return (shape & self.surroundings).area > _ON_IT * shape.area


def with_whole_scratches(found: Detections, maps: OutlineMaps) -> Detections:
    """`found` has outlines, and comes strongest first. The strongest piece of a scratch grows, and the others go."""
    xyxy, scores, labels = found.xyxy.copy(), found.scores.copy(), found.labels.tolist()
    outlines = list(found.outlines or ())
    kept: list[int] = []
    scratches: dict[int, _Scratch] = {}
    for row, (outline, label) in enumerate(zip(outlines, labels, strict=True)):
        if any(labels[other] == label and scratch.holds(outline) for other, scratch in scratches.items()):
            continue
        if outline and scores[row] >= PIECE_CONF and (scratch := _followed(outline, maps, label)):
            if any(labels[other] == label and scratch.holds(outlines[other]) for other in kept):
                continue  # a stronger box has found it already
            scratches[row], outlines[row] = scratch, _outline_of(scratch.shape)
            corners = np.concatenate([*outlines[row], xyxy[row].reshape(2, 2)])
            xyxy[row], scores[row] = (*corners.min(0), *corners.max(0)), max(scores[row], scratch.score)
        kept.append(row)
    strongest_first = np.array(kept, int)[np.argsort(-scores[kept], kind="stable")]
    return Detections(xyxy, scores, found.labels, tuple(outlines)).take(strongest_first)


def _followed(outline: Outline, maps: OutlineMaps, label: int) -> _Scratch | None:
    """None if the outline is not thin, or ends where the scratch does."""
    points = np.concatenate(outline)
    first = points[np.square(points - points[0]).sum(1).argmax()]
    last = points[np.square(points - first).sum(1).argmax()]
    length = float(np.hypot(*(last - first)))
    if length < _LEAST_STEP or (width := outline_area(outline) / length) > length / _THIN:
        return None
    heading, width = (last - first) / length, max(width, MAP_STEP)
    paths, chances = [], []
    for tip, way in ((first, -heading), (last, heading)):
        if steps := list(_steps(tip, way, width, maps, label)):
            paths.append(shapely.LineString([tip, *(step.tip for step in steps)]))
            chances += [step.chance for step in steps]
    if not paths:
        return None
    strokes = shapely.buffer(paths, width / 2, cap_style="square", join_style="bevel")
    shape = shapely.union_all([_shape_of(outline), *strokes])
    was_a_piece = shapely.length(paths).sum() >= _ONLY_A_PIECE * length
    return _Scratch(shape, shape.buffer(width), float(np.mean(chances)) if was_a_piece else 0.0)


def _steps(tip: np.ndarray, heading: np.ndarray, width: float, maps: OutlineMaps, label: int) -> Iterator[_Step]:
    """From `tip` to the end of the line. Under half a step is left out, since a map is vague about where one ends."""
    step, half_lane = max(_LEAST_STEP, _STEP_WIDTHS * width), _LANE_WIDTHS * width / 2
    for _ in range(_MOST_STEPS):
        middle, reach = tip + heading * step / 2, np.hypot(step / 2, half_lane)
        points, chances = maps.foreground(np.concatenate([middle - reach, middle + reach]), label)
        along, across = (points - tip) @ heading, (points - tip) @ (-heading[1], heading[0])
        ahead = (along > 0) & (along <= step) & (np.abs(across) <= half_lane)
        points, along = points[ahead], along[ahead]
        goes_on = len(np.unique(along // MAP_STEP)) * MAP_STEP >= step / 2
        if not goes_on or len(points) * MAP_STEP**2 > _FULLEST * step * 2 * half_lane:
            return
        end = points[along > along.max() - _TIP].mean(0)
        yield _Step(end, float(chances[ahead].mean()))
        # Half of each turn, so that a scratch which crosses this one does not lead it astray.
        tip, heading = end, _unit(heading + _unit(end - tip))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.hypot(*vector)


def _shape_of(outline: Outline) -> shapely.Geometry:
    return shapely.union_all([shapely.make_valid(shapely.Polygon(ring)) for ring in outline if len(ring) > 2])


def _outline_of(shape: shapely.Geometry) -> Outline:
    parts = [part for part in shapely.get_parts(shape) if isinstance(part, shapely.Polygon)]
    parts.sort(key=lambda part: -part.area)
    return tuple(np.array(part.exterior.coords[:-1], np.float32) for part in parts)
