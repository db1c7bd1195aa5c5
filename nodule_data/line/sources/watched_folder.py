"""Frames from the images that arrive in a folder. A plate is known by its content, so moving it does not repeat it."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from nodule_data.line.frame import IDLE, Frame, Frames, Stamp, stamp_of
from nodule_data.line.log import LineLog
from nodule_data.line.sources.files import decoded, list_folder
from nodule_data.line.sources.inbox import Inbox
from nodule_data.line.sources.notices import Notices
from nodule_data.line.sources.source import POLL_S, Context, Source
from nodule_data.system.ahead import ahead

log = logging.getLogger(__name__)

_BATCH = 16


def _is_same_file(now: Stamp, earlier: Stamp, arrived: bool) -> bool:
    """Of two files with one content: is it the same file in a new place, or has the camera saved a picture twice?"""
    same_name = os.path.basename(now.path) == os.path.basename(earlier.path)
    same_time = now.mtime_ns == earlier.mtime_ns
    # A copy in another folder, as in an archive; or the whole folder was copied while the line was off.
    if same_name and (now.path != earlier.path or same_time or not arrived):
        return True
    moved = now.path != earlier.path and stamp_of(earlier.path) != earlier
    return moved and same_time


class WatchedFolder(Source):
    endless = True

    def __init__(self, folder: str) -> None:
        self.folders = [folder]
        self._at_start = {stamp_of(path) for path in list_folder(folder)[0]}
        self._logbook: LineLog
        self._inbox: Inbox | None = None
        self._batch: list[Frame] = []  # taken from the inbox, and not yet handed on

    def frames(self, context: Context) -> Frames:
        assert context.logbook is not None, "an endless source is always logged"
        self._logbook = context.logbook
        notices = Notices(self.folders[0])
        notices.start()
        inbox = self._inbox = Inbox(self.folders[0], self._logbook.has, notices)
        closed = threading.Event()

        def collect() -> None:
            while not closed.wait(POLL_S):
                inbox.poll()

        with closing(notices), ThreadPoolExecutor(1) as pool:
            collector = pool.submit(collect)
            try:
                while not context.stop.is_set():
                    if collector.done():
                        collector.result()  # raises what ended it
                    self._batch = inbox.take(_BATCH)
                    self.healthy = True
                    if not self._batch:
                        self.healthy = os.path.isdir(self.folders[0])
                        yield IDLE
                        context.stop.wait(POLL_S)
                    for frame in ahead(partial(decoded, context.card), list(self._batch)):
                        del self._batch[0]
                        if new := self._if_new(frame):
                            yield new
            finally:
                closed.set()

    def abandoned(self) -> list[Frame]:
        waiting = filter(None, map(self._if_new, [*self._batch, *(self._inbox.waiting() if self._inbox else ())]))
        cause = "the line was stopped before this plate was graded, and its file has been replaced or removed."
        return [
            Frame(frame.name, error=frame.error or cause)
            for frame in waiting
            if frame.file is None or stamp_of(frame.name) != frame.file.stamp
        ]

    def _if_new(self, frame: Frame) -> Frame | None:
        """None for a plate that the log has already. A second plate with the very same picture was never seen."""
        if frame.file is None or not (earlier := self._logbook.stamps_of(frame.file.digest)):
            return frame
        stamp = frame.file.stamp
        if any(_is_same_file(stamp, other, stamp not in self._at_start) for other in earlier):
            log.debug("%s: is in the log already.", frame.name)
            return None
        return frame.refused(frame.error or f"it is the same picture as {earlier[0].path}. Is the camera frozen?")
