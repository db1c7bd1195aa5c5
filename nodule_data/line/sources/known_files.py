"""Tells a watched folder's new plates from the files that the log already has, and says how many it skips."""

import logging
import os
import threading
import time
from pathlib import PurePath

from nodule_data.line.frame import Frame, Stamp, stamp_of
from nodule_data.line.log import LineLog

log = logging.getLogger(__name__)

TELL_S = 10.0  # between two messages, since each plate's file may be moved into an archive


class KnownFiles:
    """A plate is known by its content, so moving its file does not repeat it."""

    def __init__(self, folder: str, at_start: set[Stamp | None], logbook: LineLog) -> None:
        self._folder, self._at_start, self._logbook = os.path.abspath(folder), at_start, logbook
        self._found_at_start: dict[str, Stamp] = {}  # by digest: plates that the log has under another place
        self._lock = threading.Lock()
        self.skipped = self._told = 0
        self._latest, self._next_message = "", 0.0

    def skip_if_logged(self, stamp: Stamp) -> bool:
        """Spares reading a file that has not changed. Another thread may call it."""
        if logged := self._logbook.has(stamp):
            self._skip(stamp)
        return logged

    def if_new(self, frame: Frame) -> Frame | None:
        """None for a plate that the log has already. A second plate with the very same picture was never seen."""
        if frame.file is None or not (earlier := self._logbook.stamps_of(frame.file.digest)):
            return frame
        stamp, digest = frame.file.stamp, frame.file.digest
        if stamp in self._at_start:  # the whole folder may have been moved or copied while the line was off
            if any(_same_name(stamp, other) or _is_same_file(stamp, other) for other in earlier):
                self._found_at_start[digest] = stamp
                self._skip(stamp)
                return None
        else:
            here = [other for other in earlier if PurePath(other.path).is_relative_to(self._folder)]
            here += filter(None, [self._found_at_start.get(digest)])
            if any(_is_same_file(stamp, other) for other in here):
                self._skip(stamp)
                return None
            if not here and any(_same_name(stamp, other) for other in earlier):
                return frame  # somebody has brought in a saved picture, to try the line
        return frame.refused(frame.error or f"it is the same picture as {earlier[0].path}. Is the camera frozen?")

    def tell(self) -> None:
        if self.skipped > self._told and time.monotonic() >= self._next_message:
            self._told, self._next_message = self.skipped, time.monotonic() + TELL_S
            log.warning(
                "Pictures that the log already has are skipped: %d so far, such as %s. To grade them, use a new log.",
                self._told,
                self._latest,
            )

    def _skip(self, stamp: Stamp) -> None:
        with self._lock:
            self._latest = stamp.path
            self.skipped += 1


def _same_name(one: Stamp, other: Stamp) -> bool:
    return os.path.basename(one.path) == os.path.basename(other.path)


def _is_same_file(now: Stamp, earlier: Stamp) -> bool:
    """Of two files with one content: is it the same file in a new place, or has the camera saved a picture twice?"""
    if now.mtime_ns == earlier.mtime_ns:
        return _same_name(now, earlier) or stamp_of(earlier.path) != earlier
    # A copy in an archive, such as `done/`, lies deeper. A camera's folders for each plate lie side by side.
    return _same_name(now, earlier) and now.path.count(os.sep) > earlier.path.count(os.sep)
