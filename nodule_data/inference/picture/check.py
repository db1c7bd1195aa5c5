"""The verdict on one picture."""

from typing import NamedTuple

import numpy as np

from nodule_data.inference.inputs import Prepared

_BLACK, _WHITE = 8, 247


class PictureVerdict(NamedTuple):
    unfit: str | None = None
    unfamiliar: np.ndarray = np.empty((0, 4), np.float32)


def check_picture(image: Prepared) -> PictureVerdict:
    for sample in (image.pixels[::32, ::32], image.pixels):  # nearly always settled by the first
        if sample.max() > _BLACK and sample.min() < _WHITE:
            return PictureVerdict()
    return PictureVerdict("the picture is all black or all white. Check the lens and the light.")
