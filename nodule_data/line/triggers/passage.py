"""The trigger `passage`: follows each plate through the view, and takes its best-framed picture."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from nodule_data.inference.inputs import Window
from nodule_data.line.frame import IDLE, Frame
from nodule_data.line.triggers.belt import CELLS, Belt, area, detail, thumbnail
from nodule_data.line.triggers.trigger import Trigger

STILL_S = 1.0  # a plate that stands whole in view for this long is graded where it is
IDENTICAL_S = 10.0  # a sensor has noise, but a compressed stream may repeat a still picture until its next key frame

# As shares of the view.
_LEAST_SIDE = 0.08  # of a plate
_PAST_BEST = 0.15  # the framing has got this much worse
_NEARLY_ALL = 0.9
_OVERHANG = 0.15  # how much longer than the view a plate may be
_SHAKE = 0.03

_NO_BELT = (
    "no plate was seen to pass on an empty belt. If each frame is a plate, use --trigger frame. "
    "Otherwise start on an empty belt, or give a picture of it as `belt` in the line file."
)
_FROZEN = f"the picture has been exactly the same for {IDENTICAL_S:g} seconds. Is the camera frozen?"
_NOT_WHOLE = "the plate was never whole in view."
_TOO_LONG = "the plate is longer than the view, or touches the next one. Widen the view, or use --trigger plc."


@dataclass
class _Track:
    """One plate on its way through the view."""

    first: Window
    box: Window
    rest: Window  # where it has been since `rest_since`
    rest_since: float
    best: Frame = IDLE
    best_box: Window = (0, 0, 0, 0)
    best_framing: float = -math.inf
    slid: float = 0  # how far it has moved while it filled the view
    done: bool = False

    @property
    def moved(self) -> np.ndarray:
        return np.abs(np.subtract(self.box, self.first)).reshape(2, 2).max(0)

    @property
    def axes(self) -> tuple[int, ...]:
        """The one that it travels along, or both if it has not moved."""
        return (int(self.moved.argmax()),) if self.moved.max() > _SHAKE else (0, 1)

    @property
    def seen_whole(self) -> bool:
        # A plate that looks like the belt in part also grows sideways as it comes in, which hides its direction.
        axes = {*self.axes, *np.flatnonzero(self.moved > _LEAST_SIDE).tolist()}
        sides = [(self.best_box[axis], self.best_box[axis + 2]) for axis in axes]
        return all(end - start >= _NEARLY_ALL or (start > 0 and end < 1) for start, end in sides)

    @property
    def fills_view(self) -> bool:
        return all(self.box[axis] == 0 and self.box[axis + 2] == 1 for axis in self.axes)


class Passage(Trigger):
    def __init__(self, belt: np.ndarray | None = None) -> None:
        """With no picture of the empty `belt`, the first frame is taken for one."""
        self._belt = None if belt is None else Belt(thumbnail(belt))
        self._certain = belt is not None
        self._doubted = False  # the first frame may show a plate, so the belt can never be certain
        self._last_new = IDLE
        self._tracks: list[_Track] = []
        self._last_look = np.empty(0)

    def plates(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        last, found = IDLE, False
        for frame in frames:
            if frame.pixels is None:
                yield frame
                continue
            last = frame
            yield from self._check_frozen(frame)
            for plate in self._follow(frame):
                found = True
                yield plate._replace(seconds=frame.seconds)
            yield IDLE
        for track in self._tracks:
            for plate in self._finish(track):
                found = True
                yield plate._replace(seconds=last.seconds)
        if last is not IDLE and not found:
            yield last.refused(_NO_BELT)

    def _check_frozen(self, frame: Frame) -> Iterator[Frame]:
        """One error for each freeze."""
        assert frame.pixels is not None
        if self._last_new.pixels is None or not np.array_equal(frame.pixels, self._last_new.pixels):
            self._last_new, self.healthy = frame, True
        elif self.healthy and frame.seconds - self._last_new.seconds >= IDENTICAL_S:
            self.healthy = False
            yield Frame(frame.name, error=_FROZEN, seconds=frame.seconds)

    def _finish(self, track: _Track) -> Iterator[Frame]:
        if track.done or min(np.subtract(track.best_box[2:], track.best_box[:2])) < _LEAST_SIDE:
            return
        track.done = True
        self._certain = self._certain or (not self._doubted and self._is_on_belt(track))
        error = _NO_BELT if not self._certain else None if track.seen_whole else _NOT_WHOLE
        yield track.best.refused(error) if error else track.best

    def _is_on_belt(self, track: _Track) -> bool:
        """Whether the first frame was the belt. If it was a plate, the gap after it would pass for the next one."""
        assert self._belt is not None and track.best.pixels is not None
        belt, plate = (detail(look, track.best_box) for look in (self._belt.look, thumbnail(track.best.pixels)))
        came_in = 2 * area(track.first) < area(track.best_box)
        return belt <= 1.5 * plate + 1 if came_in else 2 * belt < plate

    def _follow(self, frame: Frame) -> Iterator[Frame]:
        assert frame.pixels is not None
        look = thumbnail(frame.pixels)
        self._belt = self._belt or Belt(look)
        if not (self._certain or self._doubted):
            self._doubted = self._belt.may_be_a_plate(look)
        boxes = self._belt.plates(look)
        tracks = self._matched(boxes, frame.seconds)
        for lost in self._tracks:
            # A small piece that has joined a larger one was part of the same plate.
            joined = any(_shared(lost.box, box) and 2 * area(lost.best_box) < area(box) for box in boxes)
            if not joined and not any(lost is track for track in tracks):
                yield from self._finish(lost)
        self._tracks = tracks
        for track, box in zip(tracks, boxes, strict=True):
            yield from self._advance(track, box, frame._replace(window=_own_part(box, boxes), plate_box=box), look)
        self._last_look = look

    def _matched(self, boxes: list[Window], seconds: float) -> list[_Track]:
        """For each box, the track that it overlaps most, or a new one."""
        pairs = [(_shared(old.box, box), t, b) for t, old in enumerate(self._tracks) for b, box in enumerate(boxes)]
        matched: dict[int, int] = {}
        for shared, t, b in sorted(pairs, reverse=True):
            if shared and b not in matched and t not in matched.values():
                matched[b] = t

        def new(box: Window) -> _Track:  # a piece of a plate that has its verdict gets none of its own
            piece = any(old.done and 2 * _shared(old.box, box) > area(box) for old in self._tracks)
            return _Track(box, box, box, seconds, done=piece)

        return [self._tracks[matched[b]] if b in matched else new(box) for b, box in enumerate(boxes)]

    def _advance(self, track: _Track, box: Window, frame: Frame, look: np.ndarray) -> Iterator[Frame]:
        filled = track.fills_view and track.best is not IDLE
        track.box = box
        step = _shift(self._last_look, look, track.axes[0]) if filled and track.fills_view else 0
        track.slid += step
        if abs(track.slid) > (1 + _OVERHANG if track.done else _OVERHANG):  # again for each length that goes by
            track.done, track.slid = True, math.copysign(_OVERHANG, track.slid)
            yield frame.refused(_TOO_LONG)
        if np.abs(np.subtract(box, track.rest)).max() > _SHAKE or abs(step) > _SHAKE:
            track.rest, track.rest_since = box, frame.seconds
        framing = _framing(box)
        if framing > track.best_framing:
            track.best, track.best_box, track.best_framing = frame, box, framing
        stands = frame.seconds - track.rest_since >= STILL_S
        if track.seen_whole and (stands or framing < track.best_framing - _PAST_BEST):
            yield from self._finish(track)


def _shared(a: Window, b: Window) -> float:
    return area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def _framing(box: Window) -> float:
    """Highest when most of the plate is in view, and it is nearest the centre."""
    return area(box) - abs(box[0] + box[2] - 1) / 2 - abs(box[1] + box[3] - 1) / 2


def _shift(before: np.ndarray, after: np.ndarray, axis: int) -> float:
    return cv2.phaseCorrelate(before[..., 1].copy(), after[..., 1].copy())[0][axis] / CELLS


def _own_part(box: Window, boxes: list[Window]) -> Window | None:
    """The view up to half-way to each neighbour."""
    part = [0.0, 0.0, 1.0, 1.0]
    for other in boxes:
        for start, end in ((0, 2), (1, 3)):
            if other[end] <= box[start]:
                part[start] = max(part[start], (other[end] + box[start]) / 2)
            elif other[start] >= box[end]:
                part[end] = min(part[end], (other[start] + box[end]) / 2)
    return (part[0], part[1], part[2], part[3]) if len(boxes) > 1 else None
