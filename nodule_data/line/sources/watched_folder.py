"""Frames from the images that arrive in a folder."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from nodule_data.line.frame import IDLE, Frame, Frames, stamp_of
from nodule_data.line.sources.files import decoded, list_folder
from nodule_data.line.sources.inbox import Inbox
from nodule_data.line.sources.known_files import KnownFiles
from nodule_data.line.sources.notices import Notices
from nodule_data.line.sources.source import POLL_S, Context, Source
from nodule_data.system.ahead import ahead

_BATCH = 16


class WatchedFolder(Source):
    endless = True

    def __init__(self, folder: str) -> None:
        self.folders = [folder]
        self._at_start = {stamp_of(path) for path in list_folder(folder)[0]}
        self._known: KnownFiles | None = None
        self._inbox: Inbox | None = None
        self._batch: list[Frame] = []  # taken from the inbox, and not yet handed on

    @property
    def already_logged(self) -> int:
        return self._known.skipped if self._known else 0

    def frames(self, context: Context) -> Frames:
        assert context.logbook is not None, "an endless source is always logged"
        known = self._known = KnownFiles(self.folders[0], self._at_start, context.logbook)
        notices = Notices(self.folders[0])
        notices.start()
        inbox = self._inbox = Inbox(self.folders[0], known.skip_if_logged, notices)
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
                        if new := known.if_new(frame):
                            yield new
                    known.tell()
            finally:
                closed.set()

    def abandoned(self) -> list[Frame]:
        if not (self._known and self._inbox):
            return []
        waiting = filter(None, map(self._known.if_new, [*self._batch, *self._inbox.waiting()]))
        cause = "the line was stopped before this plate was graded, and its file has been replaced or removed."
        return [
            Frame(frame.name, error=frame.error or cause)
            for frame in waiting
            if frame.file is None or stamp_of(frame.name) != frame.file.stamp
        ]
