"""What a camera's picture shows of the plate: which part of it counts, and how large things are."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from nodule_data.dataset.geometry import rectangle_ring
from nodule_data.dataset.outlines import Outline, outline_area, outline_length
from nodule_data.dataset.scratches import is_thin, outline_shape, shape_outline
from nodule_data.inference.boxes import Detections
from nodule_data.inference.inputs import Size, Window
from nodule_data.line.line_file import LEAST_AREA, CameraSetup

_OVERHANG = 0.05  # of the picture: how far outside it a corner of the plate may be


class Measured(NamedTuple):
    """The defects on one face. Without a scale, lengths are in pixels."""

    found: Detections
    corners: np.ndarray  # n x 4 x 2: of their boxes, on the plate
    lengths: np.ndarray
    face_area: float
    outlines: np.ndarray | None = None  # Shapely's, on the plate

    def take(self, rows: np.ndarray) -> "Measured":
        outlines = None if self.outlines is None else self.outlines[rows]
        return Measured(self.found.take(rows), self.corners[rows], self.lengths[rows], self.face_area, outlines)

    @property
    def shapes(self) -> np.ndarray:
        return shapely.polygons(self.corners) if self.outlines is None else self.outlines

    @property
    def areas(self) -> np.ndarray:
        return shapely.area(self.shapes)

    @property
    def covered(self) -> float:
        """Where defects overlap, that area counts once."""
        return shapely.union_all(shapely.make_valid(self.shapes)).area


class View:
    def __init__(
        self, camera: CameraSetup, size: Size, window: Window | None = None, plate_box: Window | None = None
    ) -> None:
        """`window` is the part of the picture that belongs to this plate, if it has neighbours.

        `plate_box` gives the plate's area and the places on it. A defect beside it still counts, since a part of the
        plate may look like the belt.
        """
        self.camera = camera
        self._whole = not (camera.region or camera.corners or camera.ignore or window)
        area = shapely.box(*np.multiply(window or (0, 0, 1, 1), size * 2))
        if region := camera.region or camera.corners:
            area &= shapely.Polygon(region)
        self.area = area - shapely.union_all([shapely.Polygon(points) for points in camera.ignore])
        shapely.prepare(self.area)
        face = np.multiply(plate_box or (0, 0, 1, 1), size * 2)
        if camera.corners and camera.plate_mm:
            self._origin, self._extent = np.zeros(2), np.array(camera.plate_mm)
            upright = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self._extent
            self._matrix = cv2.getPerspectiveTransform(np.array(camera.corners, "f4"), upright.astype("f4"))
        else:
            scale = camera.mm_per_pixel or 1.0
            self._origin, self._extent = face[:2] * scale, (face[2:] - face[:2]) * scale
            self._matrix = np.diag([scale, scale, 1])
        seen = self.area & shapely.box(*face)
        self._face_area = shapely.transform(seen, self._on_plate).area
        left, top, right, bottom = np.divide(seen.bounds, size * 2).tolist()
        self.plate = (left, top, right, bottom) if seen.area and (plate_box or region) else None  # if that is known
        self.span = max(camera.plate_mm or np.multiply(size, camera.mm_per_pixel or 1.0))  # of the longest defect
        self.fault = _fault(camera, size, self._face_area > 0 and (self._whole or self.area.area >= LEAST_AREA))

    def holds(self, xyxy: np.ndarray) -> np.ndarray:
        """Which boxes count: those that lie at least half in the area, or cover half of it."""
        if self._whole:
            return np.ones(len(xyxy), bool)
        boxes = shapely.box(*xyxy.T)
        held = shapely.covers(self.area, boxes)
        edge = ~held & shapely.intersects(self.area, boxes)
        shared = shapely.area(shapely.intersection(self.area, boxes[edge]))
        held[edge] = 2 * shared >= np.minimum(shapely.area(boxes[edge]), self.area.area)
        return held

    def measure(self, found: Detections) -> Measured:
        """The defects that count. Each one's shape is its outline, else its box, laid on the plate."""
        found = self._in_area(found)
        corners = self._on_plate(found.xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)).reshape(-1, 4, 2)
        lengths = _box_lengths(corners)
        if not (found.outlines and any(found.outlines)):
            return Measured(found, corners, lengths, self._face_area)
        shapes: list[Outline] = [(ring,) for ring in corners]
        for row, outline in enumerate(found.outlines):
            if outline:
                shapes[row] = tuple(self._on_plate(ring).astype(np.float32) for ring in outline)
                lengths[row] = outline_length(shapes[row])
        return Measured(found, corners, lengths, self._face_area, _polygons(shapes))

    def _in_area(self, found: Detections) -> Detections:
        """A scratch that leaves the area counts with the part that is in it, unless that is only a stub."""
        if self._whole:
            return found
        held, outlines = self.holds(found.xyxy), list(found.outlines or [()] * len(found.scores))
        for row in np.flatnonzero(~shapely.covers(self.area, shapely.box(*found.xyxy.T))):
            drawn = outlines[row] or (np.array(rectangle_ring(found.xyxy[row]), np.float32),)
            if is_thin(drawn):
                inside = shape_outline(outline_shape(drawn) & self.area)
                held[row] = is_thin(inside) or 2 * outline_area(inside) > outline_area(drawn)
                outlines[row] = outlines[row] and inside
        return replace(found, outlines=found.outlines and tuple(outlines)).take(held)

    def places(self, measured: Measured) -> np.ndarray:
        """Each defect's centre, as shares of the plate's width and height."""
        return (measured.corners.mean(1) - self._origin) / self._extent

    def _on_plate(self, points: np.ndarray) -> np.ndarray:
        mapped = self._matrix[:, :2] @ points.T + self._matrix[:, 2:]
        return np.ascontiguousarray((mapped[:2] / mapped[2]).T)


view_of = lru_cache(maxsize=32)(View)


def _box_lengths(corners: np.ndarray) -> np.ndarray:
    """The larger distance between opposite sides, which for a round defect is right at any angle."""
    x, y = corners.T.copy()  # a row for each corner
    side_x, side_y = x[[1, 2, 3, 0]] - x, y[[1, 2, 3, 0]] - y
    crossed = np.abs(side_x * (y.sum(0) / 4 - y) - side_y * (x.sum(0) / 4 - x))
    top, right, bottom, left = crossed / np.maximum(np.hypot(side_x, side_y), 1e-9)  # from the centre
    return np.maximum(top + bottom, left + right)


def _polygons(outlines: list[Outline]) -> np.ndarray:
    rings = [ring for outline in outlines for ring in outline]
    ring_of = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    defect_of = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
    parts = shapely.polygons(shapely.linearrings(np.concatenate(rings), indices=ring_of))
    return shapely.multipolygons(parts, indices=defect_of)


def _fault(camera: CameraSetup, size: Size, has_area: bool) -> str | None:
    has = f"the picture has {size[0]} x {size[1]} pixels"
    if camera.resolution and camera.resolution != size:
        return f"{has}, but the line file was set up for {camera.resolution[0]} x {camera.resolution[1]}."
    if camera.corners and (np.abs(np.divide(camera.corners, size) - 0.5) > 0.5 + _OVERHANG).any():
        return f"{has}, and the line file's `corners` lie outside it."
    for points in camera.ignore:
        if not (shapely.Polygon(points) & shapely.box(0, 0, *size)).area:
            start = "[{:g}, {:g}]".format(*points[0])
            return f"{has}, and the line file's `ignore` area that starts at {start} lies outside it."
    return None if has_area else f"{has}, and the line file's regions leave none of them to judge."
