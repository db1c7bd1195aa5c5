"""Which frames are plates. A picture that repeats the one before it says nothing about a new plate."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from nodule_data.inference.inputs import resize
from nodule_data.line.frame import Frame

FROZEN_S = 2.0  # a stream whose picture has not changed for this long is frozen

# Compression redraws a frozen picture a little, so frames are compared by the mean grey of small blocks.
_BLOCK, _SAME_GREY = 8, 6


class EachPicture:
    """Each new picture is a plate.

    A file, or a frame taken once a cycle, stands for a plate, so a repeat is an error. In a running stream it is only
    the same plate again: it is passed over, and a freeze that lasts is one error.
    """

    def __init__(self, once_a_cycle: bool = False) -> None:
        self._once_a_cycle = once_a_cycle
        self.repeated = 0  # frames that were passed over
        self.skipped = 0  # live frames that came while the model was busy

    def plates(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        last: Frame | None = None  # the last new picture
        last_look: str | np.ndarray = ""
        reported = False
        for frame in frames:
            self.skipped += frame.skipped
            if frame.pixels is None:
                yield frame
                continue
            look = frame.file.digest if frame.file else _blocks(frame.pixels)
            if last is None or not _alike(look, last_look):
                last, last_look, reported = frame, look, False
                yield frame
            elif frame.file or self._once_a_cycle or (not reported and frame.seconds - last.seconds >= FROZEN_S):
                reported = True
                yield frame.refused(f"it is the same picture as {last.name}. Is the camera frozen or the line stopped?")
            else:
                self.repeated += 1


def _blocks(pixels: np.ndarray) -> np.ndarray:
    size = max(pixels.shape[1] // _BLOCK, 1), max(pixels.shape[0] // _BLOCK, 1)
    return resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size)


def _alike(one: str | np.ndarray, other: str | np.ndarray) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is type(other) and one == other
    return one.shape == other.shape and cv2.norm(one, other, cv2.NORM_INF) <= _SAME_GREY
