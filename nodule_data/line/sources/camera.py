"""Frames from a numbered camera or a stream."""

import logging
import os
import re
import threading
import time

import cv2
import numpy as np

from nodule_data.dataset.pixels import to_rgb
from nodule_data.inference.inputs import Size
from nodule_data.line.frame import Frame, Frames
from nodule_data.line.sources.source import POLL_S, Context, Source
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

TIMEOUT_S = 5.0  # a camera that is silent for this long is lost
RETRY_S = 1.0

_SIDES = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
_LARGEST = (10_000, 10_000)  # a driver takes the nearest size that it has. Unasked, OpenCV takes 640x480

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's messages can repeat a stream's password


def is_live(source: str) -> bool:
    return bool(re.fullmatch(r"\d{1,3}|[a-zA-Z][a-zA-Z0-9+]+://.+", source)) and not os.path.exists(source)


def live_name(source: str) -> str:
    """A camera's name for logs and messages: its address with no user, password or query."""
    return f"camera {source}" if source.isdecimal() else re.sub(r"[?#].*", "", re.sub(r"://.*@", "://", source))


class Camera(Source):
    """Reads on a thread of its own and holds only the newest frame, so a slow model skips frames and never lags."""

    endless = True

    def __init__(self, source: str, every: float = 0, size: Size | None = None) -> None:
        self._source, self._name, self._every, self._size = source, live_name(source), every, size
        if size and not source.isdecimal():
            raise NoduleError(f"{self._name}: --resolution is for numbered cameras. Set a stream's in the camera.")
        self._changed = threading.Condition()
        self._newest: np.ndarray | None = None
        self._number = self._losses = 0
        self._closed = threading.Event()

    def _connect(self) -> None:
        self._capture = self._open()
        if not self._capture.isOpened():
            raise NoduleError(f"{self._name}: does not answer. Check that it is on, and its number or address.")
        width, height = (round(self._capture.get(side)) for side in _SIDES)
        if self._size and self._size != (width, height):
            self._capture.release()
            raise NoduleError(f"{self._name}: does not offer that --resolution. Its nearest is {width}x{height}.")
        log.info("%s gives %dx%d.", self._name, width, height)

    def _open(self) -> cv2.VideoCapture:
        if self._source.isdecimal():
            capture = cv2.VideoCapture(int(self._source))
            for side, pixels in zip(_SIDES, self._size or _LARGEST, strict=True):
                capture.set(side, pixels)
            return capture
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

    def frames(self, context: Context) -> Frames:
        """The newest frame each time, at most one in `every` seconds, and one error for each outage."""
        self._connect()
        every, stop = self._every, context.stop
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        taken, losses, lost, heard = 0, 0, False, time.monotonic()
        try:
            while not stop.is_set():
                with self._changed:
                    if self._newest is None:
                        self._changed.wait(POLL_S)
                    pixels, number, failed, losses = self._newest, self._number, self._losses > losses, self._losses
                    self._newest = None
                if pixels is not None:
                    lost, heard = False, time.monotonic()
                    size, skipped = (pixels.shape[1], pixels.shape[0]), 0 if every else number - taken - 1
                    yield Frame(f"{self._name}#{number}", to_rgb(pixels), size, seconds=heard, skipped=skipped)
                    taken = number
                # A driver may also block for ever, with no failure to report.
                if not lost and (failed or (pixels is None and time.monotonic() - heard > TIMEOUT_S)):
                    lost = True
                    yield Frame(self._name, error="the camera is lost. Trying again until it is back.")
                if pixels is not None:
                    stop.wait(heard + every - time.monotonic())
        finally:
            self._closed.set()
            reader.join(TIMEOUT_S + 1)
