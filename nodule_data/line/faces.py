"""Gathers the pictures that are one plate. A plate with a face missing is an error."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nodule_data.line.frame import IDLE, Frame
from nodule_data.line.line_file import LineFile

Faces = tuple[Frame, ...]


class _Open(NamedTuple):
    frames: list[Frame]
    since: float


class FaceGroups:
    """Pictures are one plate if they have one id or one signal. With neither, if they come at about the same time."""

    def __init__(self, setup: LineFile, live: bool) -> None:
        """A source that is not `live` gives the pictures of one id one after another."""
        self._setup, self._live = setup, live
        self._open: list[_Open] = []

    def plates(self, frames: Iterable[Frame]) -> Iterator[Faces]:
        """Each plate's frames, and no frames for IDLE."""
        for frame in frames:
            if frame is not IDLE:
                frame = self._identified(frame)
            now = time.monotonic() if self._live else frame.seconds
            for plate in [plate for plate in self._open if self._is_over(plate, frame, now)]:
                yield self._close(plate)
            if frame is IDLE:
                yield ()
            elif frame.error and not _mark(frame):  # it is about the source, or a plate that cannot be named
                yield (frame,)
            else:
                plate = self._place(frame, now)
                if (self._live or not frame.id) and not self._missing(plate):
                    yield self._close(plate)
        yield from self.unfinished()

    def unfinished(self) -> Iterator[Faces]:
        while self._open:
            yield self._close(self._open[0])

    def _identified(self, frame: Frame) -> Frame:
        if not (self._setup.plate.id and (frame.file or frame.error)) or frame.id:
            return frame
        if plate_id := self._setup.plate.id_of(frame.name):
            return frame._replace(id=plate_id)
        return frame.refused(frame.error or f"its name has no plate id like {self._setup.plate.id}")

    def _is_over(self, plate: _Open, frame: Frame, now: float) -> bool:
        if not self._live and plate.frames[0].id:
            return frame is not IDLE and frame.id != plate.frames[0].id
        # With nothing else to go by, a camera's next picture shows the next plate.
        is_next = frame.pixels is not None and not _mark(plate.frames[0]) and self._face(frame) in self._seen(plate)
        return is_next or now - plate.since > self._setup.plate.wait_s

    def _place(self, frame: Frame, now: float) -> _Open:
        for plate in self._open:
            if _mark(plate.frames[0]) == _mark(frame):
                plate.frames.append(frame)
                return plate
        self._open.append(_Open([frame], now))
        return self._open[-1]

    def _face(self, frame: Frame) -> str:
        """Two pictures from one camera, or under one file name, show the same face."""
        camera = self._setup.camera_of(frame.name, frame.camera)
        one_each = len(self._setup.cameras) == self._setup.faces
        return camera.name if camera and one_each else os.path.normpath(frame.name)

    def _seen(self, plate: _Open) -> set[str]:
        return set(map(self._face, plate.frames))

    def _missing(self, plate: _Open) -> int:
        return max(self._setup.faces - len(self._seen(plate)), 0)

    def _close(self, plate: _Open) -> Faces:
        self._open = [other for other in self._open if other is not plate]
        if not self._missing(plate):
            return tuple(plate.frames)
        cause = f"a face is missing: {len(self._seen(plate))} of {self._setup.faces} arrived."
        return (*plate.frames, Frame("", error=cause))


def _mark(frame: Frame) -> int | str | None:
    return frame.signal or frame.id
