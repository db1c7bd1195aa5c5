"""A picture on its way to the model, and the marks by which its file is known again."""

import ast
import os
from collections.abc import Generator
from typing import NamedTuple, Self

import numpy as np

from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Size, Window


class Stamp(NamedTuple):
    """Tells one version of one file from any other, without reading it."""

    size: int
    mtime_ns: int
    path: str  # absolute

    def text(self) -> str:
        return f"{self.size} {self.mtime_ns} {self.path!a}"

    @classmethod
    def parse(cls, text: str) -> Self:
        size, mtime_ns, path = text.split(" ", 2)
        return cls(int(size), int(mtime_ns), ast.literal_eval(path))


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, os.path.abspath(path))


class ImageFile(NamedTuple):
    """A file as it was when it was read. By now its name may belong to another plate."""

    stamp: Stamp
    data: bytes
    digest: str


class Frame(NamedTuple):
    """A decoded picture, or the reason why there is none."""

    name: str
    pixels: np.ndarray | None = None  # RGB bytes
    size: Size | None = None  # of the original, which may be larger than `pixels`
    error: str | None = None
    file: ImageFile | None = None  # if it came from one
    seconds: float = 0  # on the clock of its video or camera
    skipped: int = 0  # live frames passed over since the last one
    decoded_for: ModelCard | None = None  # a file's pixels are only as large as this model needs
    camera: str | None = None  # its name in the line file
    id: str | None = None  # of its plate
    signal: int | None = None  # the number of the PLC's signal that took it
    window: Window | None = None  # the part that is this plate's, if others are in view
    plate_box: Window | None = None  # where the plate is, if belt is in view too

    def refused(self, error: str) -> "Frame":
        return self._replace(pixels=None, error=error)


IDLE = Frame("")  # nothing has happened, but time has passed

Frames = Generator[Frame, None, None]  # close it to release the source
