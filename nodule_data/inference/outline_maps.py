"""Outlines from the network's foreground maps. A found box says which part of a map is one defect.

A tile's map is (rows, columns, classes x k x k): each cell holds, for each class, a square of k x k points, row by row.
The points are `MAP_STEP` input pixels apart, and a point's value is above 0 where it is probably on a defect.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nodule_data.dataset.geometry import rectangle_ring
from nodule_data.dataset.outlines import Outline

MAP_STEP = 2

_BACKGROUND = -10.0  # outside every tile
_SPAN = 0.6  # an outline reaches across at least about this share of its box, both ways
_LEAST_PART = 0.1  # of the largest part's area
_TOLERANCE = 0.15  # input pixels: a point this close to the line between its neighbours is left out


def covers(maps: np.ndarray, images: np.ndarray, classes: int) -> bool:
    """Whether a batch of maps has the form for these images."""
    side = math.isqrt(maps.shape[-1] // classes)
    if maps.ndim != 4 or maps.shape[3] != classes * side**2:
        return False
    return all(maps.shape[axis] * side * MAP_STEP >= images.shape[axis] for axis in (1, 2))


@dataclass(frozen=True)
class OutlineMaps:
    """The maps of one picture. Windows, boxes and outlines are in the scaled image."""

    by_tile: Sequence[np.ndarray]
    windows: np.ndarray
    classes: int
    unlearned: frozenset[int]  # the classes whose maps are only noise

    def outline(self, xyxy: np.ndarray, label: int) -> Outline:
        if label in self.unlearned:
            return ()
        x0, y0, x1, y1 = xyxy.tolist()
        xs, ys = _stations(x0, x1), _stations(y0, y1)
        values = self._joined_values(label, xs, ys)
        rings = _contours(xs, ys, values, min(0.0, _spanning_level(values)))
        areas = [cv2.contourArea(ring) for ring in rings]
        if not any(areas):
            return (np.array(rectangle_ring((x0, y0, x1, y1)), np.float32),)
        order = sorted(range(len(rings)), key=lambda part: -areas[part])
        return tuple(rings[part] for part in order if areas[part] >= _LEAST_PART * areas[order[0]])

    def foreground(self, xyxy: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The map's points (n x 2) in a box that are probably on a defect, and how probably."""
        x0, y0, x1, y1 = xyxy.clip(0, self.windows[-1, [2, 3, 2, 3]]).tolist()
        xs, ys = _stations(x0, x1), _stations(y0, y1)
        values = self._joined_values(label, xs, ys)[1:-1, 1:-1]  # without the box's own edges
        rows, columns = (values > 0).nonzero()
        return np.column_stack([xs[columns + 1], ys[rows + 1]]), 1 / (1 + np.exp(-values[rows, columns]))

    def iou(self, tiles: Sequence[int], boxes: np.ndarray, labels: Sequence[int]) -> float:
        """Of what two tiles take for a defect, each inside its own box."""
        if self.unlearned.intersection(labels):
            return 0.0
        (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        xs, ys = _stations(left, right), _stations(top, bottom)
        first, second = (
            (self._values(tile, label, xs, ys) > 0) & np.outer((y0 <= ys) & (ys <= y1), (x0 <= xs) & (xs <= x1))
            for tile, (x0, y0, x1, y1), label in zip(tiles, boxes, labels, strict=True)
        )
        return int((first & second).sum()) / max(int((first | second).sum()), 1)

    def _joined_values(self, label: int, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """Where tiles overlap, each counts by how far the point is from its edges. So a seam leaves no step."""
        tiles = [0]
        if len(self.by_tile) > 1:
            touched = (self.windows[:, :2] < (xs[-1], ys[-1])) & (self.windows[:, 2:] > (xs[0], ys[0]))
            tiles = np.flatnonzero(touched.all(axis=1)).tolist()
        if len(tiles) == 1:
            return self._values(tiles[0], label, xs, ys)
        total, weights = np.zeros((2, len(ys), len(xs)), np.float32)
        for tile in tiles:
            left, top, right, bottom = self.windows[tile].tolist()
            weight = np.outer(_depth(ys, top, bottom), _depth(xs, left, right))
            total += weight * self._values(tile, label, xs.clip(left, right), ys.clip(top, bottom))
            weights += weight
        return np.divide(total, weights, out=np.full_like(total, _BACKGROUND), where=weights > 0)

    def _values(self, tile: int, label: int, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """One class's map, interpolated at each of `xs` in each of `ys`. Both ascend, and lie in the tile."""
        tile_map, (x, y) = self.by_tile[tile], self.windows[tile, :2].tolist()
        side = math.isqrt(tile_map.shape[2] // self.classes)
        columns, rows = (xs - x) / MAP_STEP - 0.5, (ys - y) / MAP_STEP - 0.5
        left, top = max(int(columns[0]), 0) // side, max(int(rows[0]), 0) // side
        right, bottom = (int(columns[-1]) + 1) // side + 1, (int(rows[-1]) + 1) // side + 1
        cells = tile_map[top:bottom, left:right, label * side**2 : (label + 1) * side**2]
        points = cells.reshape(len(cells), -1, side, side).transpose(0, 2, 1, 3).reshape(len(cells) * side, -1)
        places = np.empty((len(ys), len(xs), 2), np.float32)
        places[..., 0], places[..., 1] = columns - left * side, rows[:, None] - top * side
        return cv2.remap(points, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _stations(start: float, end: float) -> np.ndarray:
    """Both edges of a box along one axis, and the map's points between them."""
    first, last = math.floor(start / MAP_STEP - 0.5), math.ceil(end / MAP_STEP - 0.5)
    stations = (np.arange(first, max(last, first + 1) + 1, dtype=np.float32) + 0.5) * MAP_STEP
    stations[0], stations[-1] = start, end
    return stations


def _depth(stations: np.ndarray, start: float, end: float) -> np.ndarray:
    return np.maximum(np.minimum(stations - start, end - stations) + 0.5, 0)


def _contours(xs: np.ndarray, ys: np.ndarray, values: np.ndarray, level: float) -> list[np.ndarray]:
    """The outer edge of each part above `level`. Unlike OpenCV's, it runs between the points and so keeps the area."""
    from contourpy import FillType, LineType, SerialContourGenerator, ZInterp

    grid = np.empty((2, *values.shape))
    grid[0], grid[1] = xs, ys[:, None]
    # `contour_generator` would give the same, but its checks take as long as all the rest of an outline.
    generator = SerialContourGenerator(
        grid[0],
        grid[1],
        values,
        np.asarray(False),  # no point is masked
        corner_mask=False,
        line_type=LineType.Separate,
        fill_type=FillType.OuterOffset,
        quad_as_tri=False,
        z_interp=ZInterp.Linear,
    )
    parts = zip(*generator.filled(level, np.inf), strict=True)
    outer = (points[: starts[1] - 1].astype(np.float32) for points, starts in parts)
    return [cv2.approxPolyDP(ring, _TOLERANCE, True)[:, 0] for ring in outer]


def _spanning_level(values: np.ndarray) -> float:
    """The box says that the defect reaches its four sides. If the map is less sure, a lower level brings it out."""
    peaks = (np.sort(values.max(axis=axis)) for axis in (0, 1))
    return min(float(along[int(len(along) * (1 - _SPAN))]) for along in peaks) - 1e-3
