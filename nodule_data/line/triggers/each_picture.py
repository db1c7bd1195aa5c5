"""The trigger `frame`. A picture that repeats the one before it says nothing about a new plate."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from nodule_data.inference.inputs import resize
from nodule_data.line.frame import IDLE, Frame
from nodule_data.line.triggers.trigger import Trigger

FROZEN_S = 2.0  # a stream whose picture has not changed for this long is frozen

# Compression redraws a frozen picture a little, so frames are compared by the mean grey of small blocks.
_BLOCK, _SAME_GREY = 8, 6
_NOTE_BYTES = 64
_CAPTION_SHARE = 0.15  # of the picture's rows: a clock that is drawn on it changes no more than these


class EachPicture(Trigger):
    """Each new picture is a plate.

    A file, or a frame taken once a cycle, stands for a plate, so a repeat is an error. In a running stream it is only
    the same plate again: it is passed over, and a freeze that lasts is one error.
    """

    def __init__(self, count: Callable[[Frame], int | None], once_a_cycle: bool = False) -> None:
        """`count` gives the number of defects in a picture."""
        self._count, self._once_a_cycle = count, once_a_cycle

    def plates(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        last: Frame | None = None  # the last new picture
        last_blocks, reported = np.empty(0), False
        for frame in frames:
            if frame.pixels is None:
                yield frame
                continue
            if frame.file:
                same = last is not None and _saved_again(frame, last)
            else:
                rows = _changed_rows(blocks := _blocks(frame.pixels), last_blocks)
                # A change in a few rows is a caption, such as a clock, unless it changes what the model finds.
                same = not rows or bool(last and rows <= _CAPTION_SHARE and self._count(frame) == self._count(last))
                if rows:
                    last_blocks = blocks
            if last is None or not same:
                last, reported = frame, False
                yield frame
            elif frame.file or self._once_a_cycle or (not reported and frame.seconds - last.seconds >= FROZEN_S):
                reported = True
                yield frame.refused(f"it is the same picture as {last.name}. Is the camera frozen or the line stopped?")
            else:
                self.repeated += 1
                yield IDLE


def _saved_again(one: Frame, other: Frame) -> bool:
    """Whether a camera has saved one picture twice: only its notes in the file, such as the time, then differ."""
    assert one.file and other.file and one.pixels is not None and other.pixels is not None
    return abs(len(one.file.data) - len(other.file.data)) <= _NOTE_BYTES and np.array_equal(one.pixels, other.pixels)


def _blocks(pixels: np.ndarray) -> np.ndarray:
    size = max(pixels.shape[1] // _BLOCK, 1), max(pixels.shape[0] // _BLOCK, 1)
    return resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size)


def _changed_rows(one: np.ndarray, other: np.ndarray) -> float:
    """The share of the rows of blocks in which any has changed."""
    return float((cv2.absdiff(one, other) > _SAME_GREY).any(1).mean()) if one.shape == other.shape else 1.0
