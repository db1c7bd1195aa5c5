"""Tells which kind of source the user has named."""

import os
from collections.abc import Sequence
from os import PathLike

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.line.options import LineOptions
from nodule_data.line.sources.camera import Camera, is_live
from nodule_data.line.sources.files import ImageFiles
from nodule_data.line.sources.source import Source
from nodule_data.line.sources.video import Video
from nodule_data.line.sources.watched_folder import WatchedFolder
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

Sources = StrPath | int | Sequence[StrPath]


def find_source(source: Sources, options: LineOptions) -> Source:
    names = [str(name) for name in ([source] if isinstance(source, str | int | PathLike) else source)]
    if len(names) == 1 and is_live(names[0]) and not options.watch:
        return Camera(names[0], options.every, options.camera_size)
    if any(map(is_live, names)):
        raise NoduleError("Give a camera or stream alone, and without --watch.")
    for name in names:
        if not os.path.exists(name):
            raise NoduleError(f"{name}: no such file or folder. Give images, a video, a camera number or an address.")
    one_folder = len(names) == 1 and os.path.isdir(names[0])
    if options.watch:
        if not one_folder:
            raise NoduleError(f"{', '.join(names)}: --watch takes one folder.")
        return WatchedFolder(names[0])
    if len(names) == 1 and not one_folder and os.path.splitext(names[0])[1].lower() not in IMAGE_EXTENSIONS:
        return Video(names[0], options.every)
    return ImageFiles(names, options.every)
