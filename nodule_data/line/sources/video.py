"""Frames from a video file, a camera or a stream."""

import os
import re
import threading
import time
from collections.abc import Callable
from itertools import count

import cv2
import numpy as np

from nodule_data.dataset.pixels import to_rgb
from nodule_data.line.sources.files import POLL_S, Frame, Frames
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

TIMEOUT_S = 5.0  # a camera that is silent for this long is lost
RETRY_S = 1.0
_MAX_GAP = 250  # unreadable frames in a row before a video is taken to have ended

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's messages can repeat a stream's password

# Given a frame's time in the video, waits until it is due, and tells whether it is still in time to be shown.
Pace = Callable[[float], bool]


def _frame(name: str, bgr: np.ndarray, skipped: int = 0) -> Frame:
    return Frame(name, to_rgb(bgr), (bgr.shape[1], bgr.shape[0]), skipped=skipped)


def video_frames(path: str, every: float = 0, pace: Pace | None = None) -> Frames:
    """Each frame, or one for `every` seconds of video. With `pace`, it plays as a camera would."""
    capture = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)  # absolute, so never taken for an address
    if not capture.isOpened():
        raise NoduleError(f"{path}: is not an image or a video that can be read. Was it cut off while being recorded?")
    frames = _decoded(capture, path, every, pace)
    return frames if pace else _read_ahead(frames)


def _read_ahead(frames: Frames) -> Frames:
    for frame in ahead(lambda _: next(frames, None), count(), workers=1):
        if frame is None:
            return
        yield frame


def _decoded(capture: cv2.VideoCapture, path: str, every: float, pace: Pace | None) -> Frames:
    total, fps = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS) or 25
    step = max(round(every * fps), 1)
    last = skipped = 0  # frames are numbered from 1
    try:
        for number in count(1):
            if not capture.grab():
                if number >= total or number - last > _MAX_GAP:
                    break
                continue
            yield from (Frame(f"{path}#{n}", error="the frame is corrupt.") for n in range(last + 1, number))
            last = number
            if (number - 1) % step:
                continue
            if pace and not pace((number - 1) / fps) and number + step <= total:
                skipped += 1
                continue
            read, pixels = capture.retrieve()
            name = f"{path}#{number}"
            yield _frame(name, pixels, skipped) if read else Frame(name, error="the frame is corrupt.")
            skipped = 0
    finally:
        capture.release()
    if last == 0 or total - last > 1:  # some containers only estimate their length
        yield Frame(f"{path}#{last + 1}", error=f"the video is cut off or corrupt: {last} of {total} frames were read.")


def is_live(source: str) -> bool:
    return bool(re.fullmatch(r"\d{1,3}|[a-zA-Z][a-zA-Z0-9+]+://.+", source)) and not os.path.exists(source)


def live_name(source: str) -> str:
    """A camera's name for logs and messages: its address with no user, password or query."""
    return f"camera {source}" if source.isdecimal() else re.sub(r"[?#].*", "", re.sub(r"://.*@", "://", source))


class Camera:
    """Reads on a thread of its own and holds only the newest frame, so a slow model skips frames and never lags."""

    def __init__(self, source: str, stop: threading.Event) -> None:
        self._source, self._name, self._stop = source, live_name(source), stop
        self._changed = threading.Condition()
        self._newest: np.ndarray | None = None
        self._number = self._losses = 0
        self._closed = threading.Event()
        self._capture = self._open()
        if not self._capture.isOpened():
            raise NoduleError(f"{self._name}: does not answer. Check that it is on, and its number or address.")

    def _open(self) -> cv2.VideoCapture:
        if self._source.isdecimal():
            return cv2.VideoCapture(int(self._source))
        wait = int(TIMEOUT_S * 1000)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait]
        return cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, limits)

    def _read(self) -> None:
        while not self._closed.is_set():
            read, pixels = self._capture.read()
            with self._changed:
                if read:
                    self._newest, self._number = pixels, self._number + 1
                else:
                    self._losses += 1
                self._changed.notify()
            if not read:
                self._capture.release()
                if not self._closed.wait(RETRY_S):
                    self._capture = self._open()
        self._capture.release()

    def frames(self, every: float = 0) -> Frames:
        """The newest frame each time, at most one in `every` seconds, and one error for each outage."""
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        taken, losses, lost, heard = 0, 0, False, time.monotonic()
        try:
            while not self._stop.is_set():
                with self._changed:
                    if self._newest is None:
                        self._changed.wait(POLL_S)
                    pixels, number, failed, losses = self._newest, self._number, self._losses > losses, self._losses
                    self._newest = None
                if pixels is not None:
                    lost, heard = False, time.monotonic()
                    yield _frame(f"{self._name}#{number}", pixels, 0 if every else number - taken - 1)
                    taken = number
                # A driver may also block for ever, with no failure to report.
                if not lost and (failed or (pixels is None and time.monotonic() - heard > TIMEOUT_S)):
                    lost = True
                    yield Frame(self._name, error="the camera is lost. Trying again until it is back.")
                if pixels is not None:
                    self._stop.wait(heard + every - time.monotonic())
        finally:
            self._closed.set()
            reader.join(TIMEOUT_S + 1)
