"""Frames from image files and folders that are listed once."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nodule_data.converters.tree import Tree
from nodule_data.dataset.headers import read_header
from nodule_data.dataset.identity import digest_of
from nodule_data.dataset.pixels import load_file
from nodule_data.inference.card import ModelCard
from nodule_data.line.frame import Frame, Frames, ImageFile, stamp_of
from nodule_data.line.sources.source import Context, Source
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

DWELL_S = 0.5  # on each image, when they are played to a person


def list_folder(folder: str) -> tuple[list[str], list[Frame]]:
    """The images in and below a folder, by name, and an error for each place where more may lie unseen."""
    tree = Tree(os.path.normpath(folder))
    return tree.images, [Frame(os.path.join(folder, found.file), error=found.message) for found in tree.findings]


def take_file(path: str) -> Frame:
    """A frame that holds the file's bytes, not yet decoded."""
    stamp = stamp_of(path)  # first, so that a change during the read shows as a newer stamp
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        return Frame(path, error=f"the image cannot be read ({error.strerror}).")
    if stamp is None:
        return Frame(path, error="the file was replaced while it was read.")
    return Frame(path, file=ImageFile(stamp, data, digest_of(data)))


def decoded(card: ModelCard, frame: Frame) -> Frame:
    """A JPEG is decoded no larger than the model needs."""
    if frame.error or frame.file is None:
        return frame
    path, data = frame.name, frame.file.data
    try:
        long_side = max(card.scaled_size(*read_header(path, data)[:2])) if card.scale else card.size
        pixels, size = load_file(path, card.intensity, long_side, data)
    except NoduleError as error:
        return frame.refused(str(error).removeprefix(f"{path}: "))
    return frame._replace(pixels=pixels, size=size, decoded_for=card)


def read_frame(card: ModelCard, path: str) -> Frame:
    return decoded(card, take_file(path))


class ImageFiles(Source):
    def __init__(self, names: list[str], every: float, order: Callable[[str], str]) -> None:
        """`order` brings the faces of each plate together."""
        self.folders = [name for name in names if os.path.isdir(name)]
        listed = [list_folder(name) if os.path.isdir(name) else ([name], []) for name in names]
        self._paths = sorted((path for paths, _ in listed for path in paths), key=order)
        self._errors = [error for _, errors in listed for error in errors]
        self._dwell = every or DWELL_S
        if not (self._paths or self._errors):
            raise NoduleError(f"{', '.join(names)}: holds no images. To wait for them, pass --watch.")

    def frames(self, context: Context) -> Frames:
        yield from self._errors
        for number, frame in enumerate(ahead(partial(read_frame, context.card), self._paths)):
            if context.pace:
                context.pace(number * self._dwell)  # a file is graded even if it is late
            yield frame
