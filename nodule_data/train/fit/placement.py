"""Where the images of a batch go: which part of which window each one fills, and how it is zoomed, flipped and turned.

Every array has a row for each piece, and sizes and points are (x, y) in input pixels.
"""

from typing import NamedTuple

import numpy as np

from nodule_data.runs.recipe import Recipe

_SHIFT = 0.1  # of a piece: how far an image may slide past its edge
_STRETCH = 0.5  # of the zoom: how far width and height may differ in it
_VISIBLE_SHARE, _VISIBLE_PIXELS = 0.4, 32  # a cut box needs one of these along each axis


class Pieces(NamedTuple):
    """The rectangles that each hold one image: a whole window, or a quarter of a mosaic."""

    windows: np.ndarray  # the window of the batch that each lies in
    starts: np.ndarray
    ends: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return self.ends - self.starts


class Placements(NamedTuple):
    """A point of an image lands at `matrix @ point + offset`, counted from its piece's start."""

    matrices: np.ndarray
    offsets: np.ndarray


def cut_pieces(count: int, window: np.ndarray, mosaic_share: float, random: np.random.Generator) -> Pieces:
    """The first `count` pieces are each window's top left one. The other quarters of the mosaics follow."""
    mosaics = np.flatnonzero(random.random(count) < mosaic_share)
    middles = (random.uniform(0.3, 0.7, (len(mosaics), 2)) * window).astype(int)
    windows, starts, ends = [np.arange(count)], [np.zeros((count, 2), int)], [np.tile(window, (count, 1))]
    ends[0][mosaics] = middles
    for beyond_middle in ((True, False), (False, True), (True, True)):
        windows.append(mosaics)
        starts.append(np.where(beyond_middle, middles, 0))
        ends.append(np.where(beyond_middle, window, middles))
    return Pieces(np.concatenate(windows), np.concatenate(starts), np.concatenate(ends))


def draw_matrices(sizes: np.ndarray, window: np.ndarray, recipe: Recipe, random: np.random.Generator) -> np.ndarray:
    """A zoom, flips and perhaps a quarter turn for images of `sizes`."""
    count = len(sizes)
    exponents = random.uniform(-1, 1, (count, 1)) + random.uniform(-0.5, 0.5, (count, 2)) * _STRETCH
    signs = np.where(random.random((count, 2)) < recipe.flips / 2, -1, 1)
    matrices = ((1 + recipe.zoom) ** exponents * signs)[:, :, None] * np.eye(2)
    if recipe.turns:
        lies_across = (sizes[:, 0] > sizes[:, 1]) != (window[0] > window[1])
        turned = random.random(count) < 0.5 if window[0] == window[1] else lies_across
        matrices[turned] = matrices[turned, ::-1]
    return matrices


def place(
    matrices: np.ndarray, sizes: np.ndarray, room: np.ndarray, aims: np.ndarray, random: np.random.Generator
) -> Placements:
    """Slide images of `sizes` in pieces of the size `room`. `aims` are points that should show, or NaN for none."""
    far_corners = _apply(matrices, sizes)
    top_lefts = np.minimum(far_corners, 0)  # a flip puts the image on the negative side of its origin
    spare = room - abs(far_corners)
    anywhere = random.uniform(np.minimum(spare, 0) - _SHIFT * room, np.maximum(spare, 0) + _SHIFT * room)

    wanted_at = random.uniform(0.1, 0.9, room.shape) * room
    aimed = (wanted_at - (_apply(matrices, aims) - top_lefts)).clip(spare, 0)
    much_larger = spare < -room / 4  # along an axis where the image nearly fits, the point shows anyway
    return Placements(matrices, np.where(much_larger & ~np.isnan(aims[:, :1]), aimed, anywhere) - top_lefts)


def land_boxes(
    corners: np.ndarray, piece_of: np.ndarray, pieces: Pieces, placements: Placements
) -> tuple[np.ndarray, np.ndarray]:
    """Each box's two corners in its window, cut to its piece, and whether enough of it shows."""
    starts, ends = pieces.starts[piece_of, None], pieces.ends[piece_of, None]
    turned = np.sort(corners @ placements.matrices[piece_of].transpose(0, 2, 1), axis=1)
    whole = turned + placements.offsets[piece_of, None] + starts
    cut = whole.clip(starts, ends)
    needed = np.minimum((whole[:, 1] - whole[:, 0]) * _VISIBLE_SHARE, _VISIBLE_PIXELS)
    return cut, (cut[:, 1] - cut[:, 0] > needed).all(axis=1)


def _apply(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, points)
