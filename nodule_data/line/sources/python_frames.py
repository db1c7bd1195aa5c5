"""Frames that a Python program hands over, as from a camera maker's own library."""

import time
from collections.abc import Iterator
from itertools import count

import numpy as np

from nodule_data.line.frame import IDLE, Frame, Frames
from nodule_data.line.sources.camera import TIMEOUT_S
from nodule_data.line.sources.source import Context, Source

# RGB or grey bytes, alone or after the plate's id. None says that there is no picture yet.
Picture = np.ndarray | tuple[str, np.ndarray] | None


class PythonFrames(Source):
    endless = triggered = True
    triggers = ("frame", "passage", "plc")

    def __init__(self, pictures: Iterator[Picture]) -> None:
        self._pictures = pictures

    def frames(self, context: Context) -> Frames:
        numbers, asked = count(1), time.monotonic()
        heard = asked
        for picture in self._pictures:
            if picture is None:
                self.healthy = context.trigger == "frame" or time.monotonic() - heard < TIMEOUT_S
                yield IDLE
            else:
                self.healthy, heard = True, time.monotonic()
                plate_id, pixels = (str(picture[0]), picture[1]) if isinstance(picture, tuple) else (None, picture)
                yield _with_pixels(Frame(f"python#{next(numbers)}", seconds=asked, id=plate_id), np.asarray(pixels))
            asked = time.monotonic()


def _with_pixels(frame: Frame, pixels: np.ndarray) -> Frame:
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        return frame.refused(f"give RGB or grey bytes, not an array of {pixels.dtype} with the shape {pixels.shape}.")
    pixels = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels.copy()  # a driver fills its buffer again
    return frame._replace(pixels=pixels, size=(pixels.shape[1], pixels.shape[0]))
