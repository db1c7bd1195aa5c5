"""How one image lies in another."""

import math
from typing import Any, NamedTuple

import numpy as np

QUARTER = math.pi / 2
_SNAP = math.radians(3)
_NOTICEABLE_SHIFT = 0.03


def square_on(turn: Any) -> Any:
    """Whether a turn, or each of an array of them, is close to a whole number of quarters."""
    return (turn + _SNAP) % QUARTER < 2 * _SNAP


class Pose(NamedTuple):
    """The second image's disc is the first's, mirrored or not, then turned, then shifted.

    Lengths are in shares of an image's width and height, and places are counted from its centre. A disc is given by
    its two diameters.
    """

    first_disc: tuple[float, float]
    second_disc: tuple[float, float]
    turn: float = 0.0
    mirrored: bool = False
    shift: tuple[float, float] = (0.0, 0.0)

    @property
    def quarters(self) -> int | None:
        """The turn in whole quarters, or None for a free angle."""
        return round(self.turn / QUARTER) if square_on(self.turn) else None

    @property
    def relation(self) -> str:
        """A word for people: "mirror" (half a turn is a mirror both ways), "overlap" or just "near"."""
        if self.quarters in (0, 2, 4) and (self.mirrored or self.quarters == 2):
            return "mirror"
        return "overlap" if max(map(abs, self.shift)) > _NOTICEABLE_SHIFT else "near"

    def squared(self) -> "Pose":
        """The pose with its turn made whole quarters."""
        return self._replace(turn=round(self.turn / QUARTER) * QUARTER)

    def warp(self) -> np.ndarray:
        """The matrix that leads from a place in the first image to the same place in the second."""
        cos, sin, mirror = math.cos(self.turn), math.sin(self.turn), -1 if self.mirrored else 1
        rotation = np.array([[cos, -sin * mirror, 0], [sin, cos * mirror, 0], [0, 0, 1]])
        warp = np.array([*self.second_disc, 1])[:, None] * rotation / (*self.first_disc, 1)
        warp[:2, 2] = self.shift
        return warp


Proposal = tuple[int, int, Pose]  # the positions of two images that may be one photograph
