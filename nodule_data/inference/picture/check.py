"""The verdict on one picture."""

from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Prepared, Size, Window
from nodule_data.inference.picture import measures
from nodule_data.inference.picture_reference import BLANKS, CAUSES, PictureReference, Scorer
from nodule_data.system.blas import one_blas_thread

_LEAST_SIDE = 16  # in pixels of the original
_OTHER_SHAPE = 1.5  # from 4:3 to 16:9 is less than this, and two plates side by side are more
_EDGE = 0.015  # of the picture: a plate's box may hold this much of its surroundings on each side, even at the edge
_BLANK_SHARE = 0.9  # of the cells. The rest may hold a clock, "no signal" or a hot pixel.
_BLACK, _WHITE, _NOISY = 16, 247, 4  # in grey levels
_NOISE_REACH = 1.3  # noise alone spreads the cells' brightness over up to this many times its grain
_NOISE_SPREAD = 2.5  # and its grain in a usual cell is less than this many times that in the calmest


class PictureVerdict(NamedTuple):
    unfit: str | None = None
    unfamiliar: np.ndarray = np.empty((0, 4), np.float32)
    # In grey levels: the mean, and the mean step between neighbouring pixels. None if the picture was not measured.
    look: tuple[float, float] | None = None


def check_picture(card: ModelCard, image: Prepared) -> PictureVerdict:
    """A card with no reference gets the checks that need none."""
    # Once woken, NumPy's threads spin for a tenth of a second, on the cores that the network needs next.
    with one_blas_thread():
        return _check_better_view(card, image)


def _check_better_view(card: ModelCard, image: Prepared) -> PictureVerdict:
    """The training pictures showed plates either alone or in their surroundings, and a card does not say which."""
    if image.plate is None:
        return _check(card, image.pixels, image.size)
    alone = _check_part(card, image, image.plate)
    if not (alone.unfit or len(alone.unfamiliar)):
        return alone
    return min(
        alone, _check(card, image.pixels, image.size), key=lambda one: (bool(one.unfit), len(one.unfamiliar) > 0)
    )


def _check_part(card: ModelCard, image: Prepared, part: Window) -> PictureVerdict:
    """It is cut from the scaled picture, so things in it are as large as the network sees them."""
    inner = np.add(part, (_EDGE, _EDGE, -_EDGE, -_EDGE))
    left, top, right, bottom = np.rint(inner * (image.pixels.shape[1::-1] * 2)).astype(int)
    if min(right - left, bottom - top) < measures.CELL:
        return _check(card, image.pixels, image.size)
    x0, y0, x1, y1 = np.rint(inner * (image.size * 2)).astype(int).tolist()
    verdict = _check(card, image.pixels[top:bottom, left:right], (x1 - x0, y1 - y0))
    return verdict._replace(unfamiliar=verdict.unfamiliar + np.array([x0, y0, x0, y0], np.float32))


def _check(card: ModelCard, pixels: np.ndarray, size: Size) -> PictureVerdict:
    reference = card.picture_check
    if cause := _wrong_size(card, size):
        return PictureVerdict(cause)
    cells = measures.measure_cells(pixels)
    look = measures.brightness_and_sharpness(cells)
    if (blank := blank_kind(cells)) and not (reference and blank in reference.usual_blanks):
        return PictureVerdict(BLANKS[blank], look=look)
    unfit, regions, _ = _compare(reference, cells) if reference else PictureVerdict()
    if len(regions):
        regions = (np.minimum(regions / (pixels.shape[1::-1] * 2), 1) * (size * 2)).astype(np.float32)
    return PictureVerdict(unfit, regions, look)


def elongation(size: Size) -> float:
    return max(size) / min(size)


def _wrong_size(card: ModelCard, size: Size) -> str | None:
    has = f"the picture has {size[0]} x {size[1]} pixels"
    if min(size) < _LEAST_SIDE:
        return f"{has}, too few to show a plate. Check the camera's resolution."
    # A picture that is cut into tiles may have any shape. One that is scaled to fit would shrink or grow its defects.
    if card.picture_check and card.scale is None:
        least, most = card.picture_check.elongation
        if not least / _OTHER_SHAPE <= elongation(size) <= most * _OTHER_SHAPE:
            return f"{has}, a shape unlike the training pictures'. Check the camera's resolution and its view."
    return None


def blank_kind(cells: np.ndarray) -> str | None:
    """One of BLANKS if the picture shows nothing: its cells differ no more than their own noise explains."""
    ranked = np.sort(cells.reshape(-1, measures.CELL_MEASURES)[:, [measures.GREY, measures.GRAIN]], axis=0)
    greys, grains = ranked.T
    most = int(np.ceil(_BLANK_SHARE * len(greys)))
    # Noise is alike in all cells. Detail far above that of the calmest ones comes from things in the picture.
    grain = float(min(grains[len(grains) // 2], _NOISE_SPREAD * grains[-most]))
    # Under a red or blue lamp the grey is low, but one colour is not.
    if greys[most - 1] < _BLACK and np.median(cells[..., measures.RED : measures.GREY], (0, 1)).max() < _BLACK:
        return "black"
    if greys[-most] > _WHITE:
        return "white"
    if (greys[most - 1 :] - greys[: len(greys) - most + 1]).min() > 1 + _NOISE_REACH * grain:
        return None
    return "noise" if grain > _NOISY else "even"


def cell_scores(scorer: Scorer, by_cell: np.ndarray) -> np.ndarray:
    """How unfamiliar each cell is, together with its neighbours: one odd cell alone is seldom anything."""
    return cv2.GaussianBlur(scorer.scores(by_cell)[..., 0], (3, 3), 0)


def _compare(reference: PictureReference, cells: np.ndarray) -> PictureVerdict:
    """Regions are in the pixels that were measured."""
    whole, by_cell = measures.describe(cells)
    scores = reference.picture.scores(whole)
    if (scores > reference.picture.limits).any():
        return PictureVerdict(list(CAUSES.values())[scores.argmax()])
    return _unfamiliar_regions(reference, cell_scores(reference.cell, by_cell))


def _unfamiliar_regions(reference: PictureReference, scores: np.ndarray) -> PictureVerdict:
    """A region reaches as far as it is more likely strange than not. It counts if it is very strange in some place.

    Where backgrounds vary, hardly anything is that strange. So regions also count if they cover much of the middle.
    """
    strange = scores > 0
    if not strange.any():
        return PictureVerdict()
    is_covered = measures.share_of_middle(strange) > reference.most_covered
    counted = strange if is_covered else scores > reference.cell.limits[0]
    if not counted.any():
        return PictureVerdict()
    _, regions, extents, _ = cv2.connectedComponentsWithStats(strange.astype(np.uint8))
    x, y, width, height, _ = extents[np.unique(regions[counted])].T
    return PictureVerdict(None, np.column_stack([x, y, x + width, y + height]) * measures.CELL)
