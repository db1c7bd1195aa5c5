"""Counts the files that are written in a folder, from the system's change notices. Polling can miss some."""

import logging
import math
import os
import threading
import time
from typing import Any, NamedTuple

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.system import extras

log = logging.getLogger(__name__)

_NEW_FOLDER_S = 1.0  # watchdog lists a new folder, so a file made meanwhile is told of twice: by it and by the system


class Writes(NamedTuple):
    number: int
    last: float  # by the monotonic clock


class Notices:
    """A write is a new file, a file renamed into place or, on Linux, a file that is changed and closed."""

    def __init__(self, folder: str) -> None:
        extras.require("inspect")
        from watchdog.observers import Observer

        self._folder = os.path.normpath(folder)
        self._lock = threading.Lock()
        self._writes: dict[str, Writes] = {}
        self._open: dict[str, bool] = {}  # files that are being written, and whether that has been counted
        self._folder_made = -math.inf  # when the newest folder came, by the monotonic clock
        self._observer: Any = Observer()

    def start(self) -> None:
        try:
            self._observer.schedule(self, self._folder, recursive=True)
            self._observer.start()
        except OSError as error:
            log.warning("%s: gives no change notices (%s). A file replaced at once may go unseen.", self._folder, error)

    def close(self) -> None:
        if self._observer.is_alive():
            self._observer.stop()
            self._observer.join()

    def waiting(self) -> dict[str, Writes]:
        with self._lock:
            return dict(self._writes)

    def take(self, path: str) -> int:
        with self._lock:
            return self._writes.pop(path, Writes(0, 0)).number

    def dispatch(self, event: Any) -> None:
        """watchdog calls this with each notice."""
        if event.is_directory:
            if event.event_type == "created":
                self._folder_made = time.monotonic()
            return
        path = os.path.normpath(os.fsdecode(event.src_path))
        with self._lock:
            if event.event_type == "created":
                told_twice = self._open.get(path) and time.monotonic() - self._folder_made < _NEW_FOLDER_S
                self._open[path] = True
                self._add(path, not told_twice)
            elif event.event_type == "modified":
                self._open.setdefault(path, False)
            elif event.event_type == "closed":
                self._add(path, not self._open.pop(path, True))
            elif event.event_type == "deleted":
                self._open.pop(path, None)
            elif event.event_type == "moved":  # an image that is only renamed is no new plate
                self._open.pop(path, None)
                number = self._writes.pop(path, Writes(0, 0)).number if self._is_image(path) else 1
                self._add(os.path.normpath(os.fsdecode(event.dest_path)), number)

    def _add(self, path: str, number: int) -> None:
        if number and self._is_image(path):
            self._writes[path] = Writes(self._writes.get(path, Writes(0, 0)).number + number, time.monotonic())

    def _is_image(self, path: str) -> bool:
        hidden = any(part.startswith(".") for part in os.path.relpath(path, self._folder).split(os.sep))
        return not hidden and os.path.splitext(path)[1].lower() in IMAGE_EXTENSIONS
