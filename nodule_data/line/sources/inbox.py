"""Takes the bytes of each image as it arrives in a folder, since its name may be reused before the model is free.

Polling also works on a network share. Where there are change notices, they tell how many files it has missed.
"""

import os
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nodule_data.dataset.headers import read_header
from nodule_data.line.frame import Frame, Stamp, stamp_of
from nodule_data.line.sources.files import list_folder, take_file, tell_passed_over
from nodule_data.line.sources.notices import Notices
from nodule_data.system.findings import NoduleError

SETTLE_S = 0.5  # a file is finished once it is whole and has not changed for this long
PATIENCE_S = 10.0  # one that is not whole is given this long
MAX_HELD = 2**29  # bytes in memory. Past half of this, files with new names wait on the disk

_LISTING_S = 0.1
_RECENT_NAMES = 32  # these are looked at on every poll, and the rest only when the folder is listed
_NOTICE_WAIT_S = 2.0  # for a file to be listed, or for the notice that it was only renamed
_MOST_SIGHTINGS = 10_000
_HEADER = 16  # writers of TIFF and WebP fill in these first bytes last
_BLANK_TAIL = bytes(512)


class _Draft(NamedTuple):
    """What a file held when it was last read. It may still be growing."""

    frame: Frame
    changed: float  # by the monotonic clock
    read: float


def _data(frame: Frame) -> bytes:
    return frame.file.data if frame.file else b""


def _is_whole(frame: Frame) -> bool:
    """Windows copies into a file of zeros at full size, and a BMP or TIFF decodes even then."""
    try:
        read_header(frame.name, _data(frame))
    except NoduleError:
        return False
    return not _data(frame).endswith(_BLANK_TAIL)


def _continues(new: Frame, old: Frame) -> bool:
    """Whether `new` is `old` with more of it written, at its end or in place of zeros."""
    before, after = (np.frombuffer(_data(frame), np.uint8)[_HEADER:] for frame in (old, new))
    return len(after) >= len(before) and bool(((before == after[: len(before)]) | (before == 0)).all())


class Inbox:
    """One thread calls `poll`, and another `take`. A file is first unread, then a draft, then finished."""

    def __init__(self, folder: str, logged: Callable[[Stamp], bool], notices: Notices | None = None) -> None:
        self._folder, self._logged, self._notices = folder, logged, notices
        self._started = time.time_ns()
        self._sightings: dict[str, int] = {}  # versions of each file that were seen, and that no notice has told of yet
        self._stamps: dict[str, Stamp] = {}  # of each file, when it was last looked at
        self._unread: dict[str, None] = {}  # oldest first
        self._drafts: dict[str, _Draft] = {}
        self._finished: deque[Frame] = deque()
        self._recent: deque[str] = deque(maxlen=_RECENT_NAMES)
        self._errors: set[Frame] = set()  # of the last listing
        self._others = 0  # files that are no pictures, when that was last said
        self._next_listing, self._listed = 0.0, False
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only

    def poll(self) -> None:
        if time.monotonic() >= self._next_listing:
            self._list()
        for path in list(self._recent):
            if stamp := stamp_of(path):
                self._notice(path, stamp)
        if self._notices:
            self._count_missed(self._notices)
        self._read_unread()
        for path, draft in list(self._drafts.items()):
            if time.monotonic() - draft.read >= SETTLE_S:
                self._settle(path)

    def take(self, most: int) -> list[Frame]:
        """Finished files, not yet decoded, and an error for each plate that was missed."""
        frames = [self._finished.popleft() for _ in range(min(most, len(self._finished)))]
        self._bytes_out += sum(len(_data(frame)) for frame in frames)
        return frames

    def waiting(self) -> list[Frame]:
        return [*self._finished, *(draft.frame for draft in self._drafts.values())]

    def _list(self) -> None:
        began = time.monotonic()
        paths, errors, others = list_folder(self._folder)
        if len(others) > 2 * self._others:  # seldom, since a camera may save one beside each picture
            self._others = len(others)
            tell_passed_over(others)
        stamps = {path: stamp for path in paths if (stamp := stamp_of(path))}
        now = time.monotonic()
        self._next_listing = now + max(_LISTING_S, 4 * (now - began))  # a large folder must leave time for the model
        if not (there := os.path.isdir(self._folder)):
            errors = [Frame(self._folder, error="the watched folder is gone. Waiting for it to come back.")]
        self._finished.extend(error for error in errors if error not in self._errors)
        self._errors = set(errors)
        changed = {path: stamp for path, stamp in stamps.items() if stamp != self._stamps.get(path)}
        for path in sorted(changed, key=lambda path: changed[path].mtime_ns):
            self._notice(path, changed[path])
        self._listed = True
        if there and (gone := [path for path in self._stamps if path not in stamps]):
            self._read_unread()
            self._forget(gone, changed)

    def _notice(self, path: str, stamp: Stamp) -> None:
        earlier = self._stamps.get(path)
        if stamp == earlier:
            return
        self._see(path, stamp)
        if path in self._recent:
            self._recent.remove(path)
        self._recent.append(path)
        if path in self._unread:
            del self._unread[path]
            self._finished.append(Frame(path, error="the file was replaced before it could be read."))
        if path in self._drafts or (earlier and self._held() < MAX_HELD):
            self._read(path)
        elif not self._logged(stamp):
            self._unread[path] = None

    def _see(self, path: str, stamp: Stamp) -> None:
        if stamp != self._stamps.get(path) and (self._listed or stamp.mtime_ns >= self._started):
            self._sightings[path] = self._sightings.pop(path, 0) + 1
            if len(self._sightings) > _MOST_SIGHTINGS:
                del self._sightings[next(iter(self._sightings))]
        self._stamps[path] = stamp

    def _count_missed(self, notices: Notices) -> None:
        for path, writes in notices.waiting().items():
            there = path in self._stamps and stamp_of(path)
            if not there and time.monotonic() - writes.last < _NOTICE_WAIT_S:
                continue
            written = notices.take(path)
            if stamp := stamp_of(path):  # after `take`, so each of those writes has now been seen, or never will be
                if not there:  # it is not listed yet, or is no plate
                    continue
                self._notice(path, stamp)
            missed = written - self._sightings.pop(path, 0)
            if missed < 0:  # the notice of the newest may still come
                self._sightings[path] = 1
            self._finished.extend([Frame(path, error="the file was replaced or removed before it was seen.")] * missed)

    def _held(self) -> int:
        return self._bytes_in - self._bytes_out

    def _read_unread(self) -> None:
        until = time.monotonic() + _LISTING_S
        while self._unread and self._held() < MAX_HELD / 2 and time.monotonic() < until:
            del self._unread[path := next(iter(self._unread))]
            self._read(path)

    def _read(self, path: str) -> None:
        frame, now, old = take_file(path), time.monotonic(), self._drafts.get(path)
        if frame.file:
            self._see(path, frame.file.stamp)
        elif old:  # locked by its writer, or gone: what was read before still stands
            self._drafts[path] = old._replace(read=now)
            return
        if old and _data(frame) == _data(old.frame):
            self._drafts[path] = old._replace(frame=frame)
            return
        if old and _continues(frame, old.frame):
            self._bytes_in -= len(_data(old.frame))
        elif old:
            self._cut_short(path, "replaced")
        self._bytes_in += len(_data(frame))
        self._drafts[path] = _Draft(frame, now, now)

    def _settle(self, path: str) -> None:
        self._read(path)  # a file's time does not always move while it is written
        draft, now = self._drafts[path], time.monotonic()
        still = now - draft.changed
        if still >= PATIENCE_S or (still >= SETTLE_S and _is_whole(draft.frame)):
            self._finished.append(self._drafts.pop(path).frame)
        else:
            self._drafts[path] = draft._replace(read=now)

    def _cut_short(self, path: str, how: str) -> None:
        frame = self._drafts.pop(path).frame
        self._finished.append(frame if _is_whole(frame) else frame.refused(f"the file was {how} before it was whole."))

    def _forget(self, gone: list[str], arrived: dict[str, Stamp]) -> None:
        """A file that has only been renamed, as writers do when they finish, goes on under its new name."""
        sizes_and_times = {stamp[:2] for stamp in arrived.values()}
        successors = [self._drafts[path].frame for path in arrived if path in self._drafts]
        digests = {frame.file.digest for frame in successors if frame.file}  # spares comparing a whole lot pair by pair
        for path in gone:
            renamed = self._stamps.pop(path)[:2] in sizes_and_times
            if path in self._unread:
                del self._unread[path]
                if not renamed:
                    self._finished.append(Frame(path, error="the file was removed before it could be read."))
            elif draft := self._drafts.get(path):
                unchanged = draft.frame.file and draft.frame.file.digest in digests
                if unchanged or any(_continues(successor, draft.frame) for successor in successors):
                    self._bytes_in -= len(_data(self._drafts.pop(path).frame))
                else:
                    self._cut_short(path, "removed")
