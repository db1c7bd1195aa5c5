"""Tells which kind of source the user has named."""

import os
from collections.abc import Iterator, Sequence
from os import PathLike

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.line.line_file import LineFile
from nodule_data.line.options import LineOptions
from nodule_data.line.sources.basler import Basler
from nodule_data.line.sources.camera import Camera, OpenCv, is_live
from nodule_data.line.sources.files import ImageFiles
from nodule_data.line.sources.python_frames import Picture, PythonFrames
from nodule_data.line.sources.source import Source
from nodule_data.line.sources.video import Video
from nodule_data.line.sources.watched_folder import WatchedFolder
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

Sources = StrPath | int | Sequence[StrPath] | Iterator[Picture]


def find_source(source: Sources | None, options: LineOptions, setup: LineFile) -> Source:
    if source is None:
        raise NoduleError("Give a source: images, a video or a camera after the model, or `source` in the line file.")
    if isinstance(source, Iterator):
        return PythonFrames(source)
    names = [str(name) for name in ([source] if isinstance(source, str | int | PathLike) else source)]
    watch = options.watch or setup.watch
    every = options.every if (options.trigger or setup.trigger) == "frame" else 0
    if len(names) == 1 and is_live(names[0]) and not watch:
        if options.resolution and not names[0].isdecimal():
            raise NoduleError("--resolution is for numbered cameras. Set the size of any other in the camera.")
        basler = names[0].startswith("basler://")
        return Camera(Basler(names[0]) if basler else OpenCv(names[0], options.camera_size), every)
    if any(map(is_live, names)):
        raise NoduleError("Give a camera or stream alone, and without --watch.")
    for name in names:
        if watch and not os.path.exists(name):  # not made here: with a misspelt name, the line would wait for ever
            raise NoduleError(f"{name}: no such folder to watch. Make it, or give the folder where the camera saves.")
        if not os.path.exists(name):
            raise NoduleError(f"{name}: no such file or folder. Give images, a video, a camera number or an address.")
    one_folder = len(names) == 1 and os.path.isdir(names[0])
    if watch:
        if not one_folder:
            raise NoduleError(f"{', '.join(names)}: --watch takes one folder.")
        return WatchedFolder(names[0])
    if len(names) == 1 and not one_folder and os.path.splitext(names[0])[1].lower() not in IMAGE_EXTENSIONS:
        return Video(names[0], every)
    return ImageFiles(names, options.every, order=lambda path: setup.plate.id_of(path) or "")
