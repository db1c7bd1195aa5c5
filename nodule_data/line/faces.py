"""Gathers the pictures that are one plate. A plate with a face missing is an error."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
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
                self._hand_on_late_faces(plate, frame)
                yield self._close(plate)
            if frame is IDLE:
                yield ()
            elif not _mark(frame) and not _shows_plate(frame):
                yield (frame,)
            else:
                plate = self._place(frame, now)
                if (self._live or not frame.id) and not self._missing(plate) and not _may_regroup(plate):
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
        first, last = plate.frames[0], plate.frames[-1]
        if _may_regroup(plate) and not self._missing(plate) and now - last.seconds >= last.seconds - first.seconds:
            return True  # no picture that is still to come can be nearer in time to its last face
        return self._is_next(plate, frame) or now - plate.since > self._setup.plate.wait_s

    def _is_next(self, plate: _Open, frame: Frame) -> bool:
        """With nothing else to go by, a camera's next picture shows the next plate."""
        if _mark(plate.frames[0]) or not _shows_plate(frame):
            return False
        return any(_face(self._setup, frame) == _face(self._setup, other) for other in plate.frames)

    def _hand_on_late_faces(self, plate: _Open, frame: Frame) -> None:
        """If a camera has missed a plate, its next picture belongs with those that are nearest in time."""
        if _is_passage(frame) and self._is_next(plate, frame):
            halfway = (plate.frames[0].seconds + frame.seconds) / 2
            if late := [face for face in plate.frames[1:] if face.seconds > halfway and face.camera != frame.camera]:
                plate.frames[:] = [face for face in plate.frames if not any(face is other for other in late)]
                self._open.append(_Open(late, late[0].seconds))

    def _place(self, frame: Frame, now: float) -> _Open:
        for plate in self._open:
            if _mark(plate.frames[0]) == _mark(frame):
                plate.frames.append(frame)
                return plate
        self._open.append(_Open([frame], now))
        return self._open[-1]

    def _missing(self, plate: _Open) -> int:
        return max(self._setup.faces - count_faces(self._setup, plate.frames), 0)

    def _close(self, plate: _Open) -> Faces:
        self._open = [other for other in self._open if other is not plate]
        if not self._missing(plate):
            return tuple(plate.frames)
        seen = count_faces(self._setup, plate.frames)
        cause = f"a face is missing: {seen} of {self._setup.faces} arrived."
        if seen < len(plate.frames):
            cause += " By their names or pixels, some of its pictures show the same face."
        return (*plate.frames, Frame("", error=cause))


def count_faces(setup: LineFile, frames: Sequence[Frame]) -> int:
    """A copy or a retake is no new face. It has the same pixels, or a name that only adds to the other's."""
    faces: list[tuple[str, np.ndarray | None]] = []
    for name, pixels in sorted(((_face(setup, frame), frame.pixels) for frame in frames), key=lambda face: face[0]):
        if not any(_same_name(name, other) or _same_pixels(pixels, others) for other, others in faces):
            faces.append((name, pixels))
    return len(faces)


def _face(setup: LineFile, frame: Frame) -> str:
    """Its camera, if each face has one. Otherwise its name, without the type of its file."""
    camera = setup.camera_of(frame.name, frame.camera)
    if camera and len(setup.cameras) == setup.faces:
        return f"[{camera.name}]"  # closed, so that no camera's name adds to another's
    stem, extension = os.path.splitext(os.path.normpath(frame.name))
    return (stem if extension.lower() in IMAGE_EXTENSIONS else stem + extension).casefold()


def _same_name(name: str, shorter: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(shorter)}([ _.(-][^/\\]*)?", name))


def _same_pixels(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    return one is not None and other is not None and np.array_equal(one, other)


def _shows_plate(frame: Frame) -> bool:
    """Not so an error that is about the source, or about a file that cannot be named."""
    return frame.pixels is not None or frame.plate_box is not None


def _may_regroup(plate: _Open) -> bool:
    return len(plate.frames) > 1 and _is_passage(plate.frames[0])


def _is_passage(frame: Frame) -> bool:
    return frame.plate_box is not None and not _mark(frame)


def _mark(frame: Frame) -> int | str | None:
    return frame.signal or frame.id
