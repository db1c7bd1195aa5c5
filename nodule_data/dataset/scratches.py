"""Thin outlines. A scratch fills little of its box, so only its outline tells where it is."""

import numpy as np
import shapely

from nodule_data.dataset.outlines import Outline, outline_area, outline_length

_THIN = 5  # a scratch is at least this many times as long as it is wide
_ON_IT = 0.5  # of an outline's area


def is_thin(outline: Outline) -> bool:
    return bool(outline) and outline_length(outline) ** 2 > _THIN * outline_area(outline)


def mean_width(outline: Outline) -> float:
    return outline_area(outline) / outline_length(outline)


def outline_shape(outline: Outline) -> shapely.Geometry:
    return shapely.union_all([shapely.make_valid(shapely.Polygon(ring)) for ring in outline if len(ring) > 2])


def shape_outline(shape: shapely.Geometry) -> Outline:
    parts = [part for part in shapely.get_parts(shape) if isinstance(part, shapely.Polygon) and part.area]
    parts.sort(key=lambda part: -part.area)
    return tuple(np.array(part.exterior.coords[:-1], np.float32) for part in parts)


def lies_on(outline: Outline, scratch: Outline) -> bool:
    """Whether most of `outline` is on the scratch, or no further from it than the scratch is wide."""
    ours, theirs, width = np.concatenate(outline), np.concatenate(scratch), mean_width(scratch)
    if (ours.min(0) > theirs.max(0) + width).any() or (ours.max(0) < theirs.min(0) - width).any():
        return False
    shape = outline_shape(outline)
    return bool((shape & outline_shape(scratch).buffer(width, quad_segs=2)).area > _ON_IT * shape.area)


def are_two_scratches(first: Outline, second: Outline) -> bool:
    """They cross, or lie side by side, however much their boxes overlap."""
    return is_thin(first) and is_thin(second) and not (lies_on(first, second) or lies_on(second, first))
