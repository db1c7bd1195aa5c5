"""Frames from a numbered camera or a stream."""

import logging
import os
import re
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

import cv2
import numpy as np

from nodule_data.dataset.pixels import to_rgb
from nodule_data.inference.inputs import Size
from nodule_data.line.frame import IDLE, Frame, Frames
from nodule_data.line.sources.source import POLL_S, Context, Source
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

TIMEOUT_S = 5.0  # a camera that is silent for this long is lost
RETRY_S = 1.0

_BACKLOG = 2**28  # bytes of frames that wait while a plate is graded
_SIDES = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
_LARGEST = (10_000, 10_000)  # a driver takes the nearest size that it has. Unasked, OpenCV takes 640x480
_MACOS_PERMISSION = (
    " macOS also needs your permission. Allow the camera when it asks, or allow your terminal in System Settings > "
    "Privacy & Security > Camera. Then start again. From Python, make the first call on the main thread."
)

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's messages can repeat a stream's password


def is_live(source: str) -> bool:
    return bool(re.fullmatch(r"\d{1,3}|[a-zA-Z][a-zA-Z0-9+]+://.+", source)) and not os.path.exists(source)


def live_name(source: str) -> str:
    """A camera's name for logs and messages: its address with no user, password or query."""
    return f"camera {source}" if source.isdecimal() else re.sub(r"[?#].*", "", re.sub(r"://.*@", "://", source))


def ask_for_camera_permission(sources: Iterable[object]) -> None:
    """Call this on the main thread before a camera is opened on another. macOS shows its question only from there."""
    numbers = [int(name) for name in map(str, sources) if name.isdecimal() and is_live(name)]
    if sys.platform == "darwin" and numbers:
        cv2.VideoCapture(numbers[0]).release()  # OpenCV asks, and does not wait for the answer


class Driver(ABC):
    """One make of camera."""

    name: str  # for logs and messages

    @abstractmethod
    def open(self) -> None:
        """Raises NoduleError if the camera does not answer."""

    @abstractmethod
    def read(self) -> np.ndarray | None:
        """Waits for the next picture, as RGB bytes. None if the camera is lost."""

    @abstractmethod
    def close(self) -> None: ...


class OpenCv(Driver):
    def __init__(self, source: str, size: Size | None) -> None:
        self._source, self.name, self._size = source, live_name(source), size

    def open(self) -> None:
        if self._source.isdecimal():
            self._capture = cv2.VideoCapture(int(self._source))
            for side, pixels in zip(_SIDES, self._size or _LARGEST, strict=True):
                self._capture.set(side, pixels)
        else:
            wait = int(TIMEOUT_S * 1000)
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait]
            self._capture = cv2.VideoCapture(self._source, cv2.CAP_FFMPEG, limits)
        if not self._capture.isOpened():
            advice = _MACOS_PERMISSION if sys.platform == "darwin" and self._source.isdecimal() else ""
            raise NoduleError(f"{self.name}: does not answer. Check that it is on, and its number or address.{advice}")
        width, height = (round(self._capture.get(side)) for side in _SIDES)
        if self._size and self._size != (width, height):
            self.close()
            raise NoduleError(f"{self.name}: does not offer that --resolution. Its nearest is {width}x{height}.")
        log.info("%s gives %dx%d.", self.name, width, height)

    def read(self) -> np.ndarray | None:
        read, pixels = self._capture.read()
        return to_rgb(pixels) if read else None

    def close(self) -> None:
        self._capture.release()


class Camera(Source):
    """Reads on a thread of its own, so a slow model skips frames and never lags.

    It holds only the newest frame, unless plates are followed from frame to frame.
    """

    endless = True
    triggers = ("passage", "frame", "plc")

    def __init__(self, driver: Driver, every: float = 0) -> None:
        self._driver, self._every = driver, every
        self._changed = threading.Condition()
        self._waiting: deque[tuple[int, float, np.ndarray]] = deque()  # each with its number and its time
        self._losses = 0
        self._closed = threading.Event()
        self.healthy = False

    def _read(self, backlog: int) -> None:
        numbers, connected = count(1), True
        while not self._closed.is_set():
            pixels = self._driver.read() if connected else None
            with self._changed:
                if pixels is None:
                    self._losses += 1
                else:
                    while len(self._waiting) * pixels.nbytes > backlog:
                        self._waiting.popleft()
                    self._waiting.append((next(numbers), time.monotonic(), pixels))
                self._changed.notify()
            if pixels is None:
                connected = self._reconnect()
        self._driver.close()

    def _reconnect(self) -> bool:
        self._driver.close()
        with suppress(NoduleError):
            if not self._closed.wait(RETRY_S):
                self._driver.open()
                return True
        return False

    def frames(self, context: Context) -> Frames:
        """At most one frame in `every` seconds, and one error for each outage."""
        self._driver.open()
        name, every = self._driver.name, self._every
        reader = threading.Thread(target=self._read, args=[_BACKLOG * (context.trigger == "passage")], daemon=True)
        reader.start()
        taken, losses, lost, heard, due = 0, 0, False, time.monotonic(), 0.0
        try:
            while not context.stop.is_set():
                with self._changed:
                    if not self._waiting:
                        self._changed.wait(POLL_S)
                    newest = self._waiting.popleft() if self._waiting else None
                    failed = not self._waiting and self._losses > losses  # after the frames that came before it
                    losses = self._losses if failed else losses
                frame = IDLE
                if newest:
                    (number, heard, pixels), lost, self.healthy = newest, False, True
                    if heard >= due:
                        size, skipped = (pixels.shape[1], pixels.shape[0]), 0 if every else number - taken - 1
                        frame = Frame(f"{name}#{number}", pixels, size, seconds=heard, skipped=skipped)
                        taken, due = number, heard + every
                yield frame
                # A driver may also block for ever, with no failure to report.
                if not lost and (failed or (not newest and time.monotonic() - heard > TIMEOUT_S)):
                    lost, self.healthy = True, False
                    yield Frame(name, error="the camera is lost. Trying again until it is back.")
        finally:
            self._closed.set()
            reader.join(TIMEOUT_S + 1)
