"""What a card keeps of its training pictures, so that a new picture can be judged against them."""

from functools import cached_property

import numpy as np
from msgspec import Struct

# What the operator reads. The order is that of the picture scorer's outputs, so it is part of the stored format.
# A new cause goes at the end: a stored scorer knows the first so many.
CAUSES = {
    "focus": "the picture is out of focus. Focus the lens, and clean it.",
    "motion": "the picture is smeared by movement. Shorten the exposure, or hold the plate and the camera still.",
    "dark": "the picture is much darker than the training pictures. Check the lamp, the aperture and the exposure.",
    "bright": "the picture is much brighter than the training pictures. Check the exposure, and block outside light.",
    "noise": "the picture is much noisier than the training pictures. Lower the camera's gain, and check its cable.",
    "scale": "things are much larger or smaller than in the training pictures. Check the zoom and the resolution.",
    "framing": "the plate is partly out of view, or covered. Check the camera's aim, and where the plate lies.",
    "scene": "the picture is unlike the training pictures. Check that the plate is in view and the model is for it.",
    "haze": "the picture has much less contrast than the training pictures. Clean the lens, and keep steam away.",
    "signal": "the picture is broken into lines or blocks. Check the camera's cable, pixel format and compression.",
}
BLANKS = {
    "black": "the picture is black. Take the cap off the lens, and check the lamp.",
    "white": "the picture is white. Check the exposure, and block outside light.",
    "even": "the picture is of one even shade. Check the camera's signal, and that nothing covers the lens.",
    "noise": "the picture is only noise. Check the camera's signal and its cable.",
}
PICTURE_INPUTS, CELL_INPUTS = 81, 66  # as `measures.describe` gives them


class Scorer(Struct, frozen=True, dict=True):
    """A network with one hidden layer. Each output is the log of the odds that something is wrong.

    A layer is a matrix of little-endian 32-bit floats, with a row for each input and then one of biases.
    """

    hidden: bytes
    output: bytes
    limits: tuple[float, ...]  # for each output, the most that a sound picture scores

    @cached_property
    def layers(self) -> tuple[np.ndarray, np.ndarray]:
        output = np.frombuffer(self.output, "<f4").reshape(-1, len(self.limits))
        return np.frombuffer(self.hidden, "<f4").reshape(-1, len(output) - 1), output

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        hidden, output = self.layers
        return np.maximum(inputs @ hidden[:-1] + hidden[-1], 0) @ output[:-1] + output[-1]

    def check_shape(self, inputs: int, most_outputs: int) -> None:
        finite = all(np.isfinite(values).all() for values in (*self.layers, self.limits))
        if not finite or len(self.layers[0]) != inputs + 1 or len(self.limits) > most_outputs:
            raise ValueError("the picture check's weights do not fit it")


class PictureReference(Struct, frozen=True):
    pictures: int  # how many it was fitted on
    elongation: tuple[float, float]  # their least and greatest ratio of long side to short side
    usual_blanks: tuple[str, ...]  # of BLANKS, those that are no sign of a dead camera here: a dark field, say
    picture: Scorer  # an output for each of CAUSES
    cell: Scorer  # one output: the cell is unfamiliar
    most_covered: float = 1  # the share of a sound picture's middle that may be more likely strange than not

    def __post_init__(self) -> None:
        self.picture.check_shape(PICTURE_INPUTS, len(CAUSES))
        self.cell.check_shape(CELL_INPUTS, 1)
