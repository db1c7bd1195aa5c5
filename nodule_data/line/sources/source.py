"""Tells what a source is, and opens it."""

import os
import threading
from collections.abc import Sequence
from os import PathLike
from typing import Literal, NamedTuple

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.inference.card import ModelCard
from nodule_data.line.log import LineLog
from nodule_data.line.sources.files import Frame, Frames, file_frames, list_folder, watched_frames
from nodule_data.line.sources.video import Camera, Pace, is_live, video_frames
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

Sources = StrPath | int | Sequence[StrPath]


class Source(NamedTuple):
    kind: Literal["images", "video", "watch", "camera"]
    items: list[str]  # image files; or the one video, folder or camera
    folders: list[str]  # those that are read, so that nothing is written into them
    errors: Sequence[Frame] = ()

    @property
    def endless(self) -> bool:
        return self.kind in ("watch", "camera")

    def frames(
        self,
        card: ModelCard,
        stop: threading.Event,
        every: float = 0,
        logbook: LineLog | None = None,
        pace: Pace | None = None,
    ) -> Frames:
        if self.kind == "images":
            return file_frames(card, self.items, self.errors)
        if self.kind == "video":
            return video_frames(self.items[0], every, pace)
        if self.kind == "watch":
            return watched_frames(card, self.items[0], stop, logbook.has if logbook else lambda _: False)
        return Camera(self.items[0], stop).frames(every)


def find_source(source: Sources, watch: bool = False) -> Source:
    names = [str(name) for name in ([source] if isinstance(source, str | int | PathLike) else source)]
    if len(names) == 1 and is_live(names[0]) and not watch:
        return Source("camera", names, [])
    if any(map(is_live, names)):
        raise NoduleError("Give a camera or stream alone, and without --watch.")
    for name in names:
        if not os.path.exists(name):
            raise NoduleError(f"{name}: no such file or folder. Give images, a video, a camera number or an address.")
    folders = [name for name in names if os.path.isdir(name)]
    if watch:
        if len(names) != 1 or not folders:
            raise NoduleError(f"{', '.join(names)}: --watch takes one folder.")
        return Source("watch", names, folders)
    if len(names) == 1 and not folders and os.path.splitext(names[0])[1].lower() not in IMAGE_EXTENSIONS:
        return Source("video", names, [])
    listed = [list_folder(name) if os.path.isdir(name) else ([name], []) for name in names]
    files, errors = [file for part, _ in listed for file in part], [error for _, part in listed for error in part]
    if not (files or errors):
        raise NoduleError(f"{', '.join(names)}: holds no images. To wait for them, pass --watch.")
    return Source("images", files, folders, errors)
