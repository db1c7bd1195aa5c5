"""Cheap measures of a picture, by cell and as a whole. Stored checks are fitted to them, so they must not change."""

from functools import lru_cache

import cv2
import numpy as np

CELL = 32  # the side of a cell, in pixels of the scaled picture
SCALES = (1, 2, 4, 8)  # detail is measured between neighbours at each of these reductions
DIRECTIONS = 4  # across, down and both diagonals

# A cell's measures, in grey levels: its detail by scale and direction, then these.
RED, GREEN, BLUE, GREY, DARKEST, BRIGHTEST = range(len(SCALES) * DIRECTIONS, len(SCALES) * DIRECTIONS + 6)
CELL_MEASURES = BRIGHTEST + 1
GRAIN = RED - DIRECTIONS  # the coarsest detail across, whose noise no enlarging has smoothed

_ROWS = CELL // SCALES[-1]  # only this many rows of a cell are read at each scale
_LAYOUT_MEASURES = np.array([DIRECTIONS + 2, 3 * DIRECTIONS + 2, GREY])  # fine detail, coarse detail, brightness
_CELL_KERNEL = np.ones((_ROWS, _ROWS), np.uint8)


def measure_cells(pixels: np.ndarray) -> np.ndarray:
    """Rows x columns x measures, for RGB bytes. What is left over on the right and below is not measured."""
    if min(pixels.shape[:2]) < CELL:
        pixels = cv2.resize(pixels, (max(pixels.shape[1], CELL), max(pixels.shape[0], CELL)))
    rows, columns = pixels.shape[0] // CELL, pixels.shape[1] // CELL
    pixels = pixels[: rows * CELL, : columns * CELL]
    pyramid = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)]
    for _ in SCALES[1:]:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=0.5, fy=0.5))
    smallest = pyramid[-1]
    colours = cv2.resize(pixels, smallest.shape[::-1], interpolation=cv2.INTER_NEAREST)

    cells = np.empty((rows, columns, CELL_MEASURES), np.float32)
    cells[..., :RED] = _detail(pyramid, rows, columns)
    cells[..., RED:GREY] = cv2.resize(colours, (columns, rows), interpolation=cv2.INTER_AREA)
    cells[..., GREY] = cv2.resize(smallest, (columns, rows), interpolation=cv2.INTER_AREA)
    cells[..., DARKEST] = cv2.erode(smallest, _CELL_KERNEL, anchor=(0, 0))[::_ROWS, ::_ROWS]
    cells[..., BRIGHTEST] = cv2.dilate(smallest, _CELL_KERNEL, anchor=(0, 0))[::_ROWS, ::_ROWS]
    return cells


def _detail(pyramid: list[np.ndarray], rows: int, columns: int) -> np.ndarray:
    """The mean difference between neighbouring pixels in each cell, by scale and direction.

    The rows of all scales are laid side by side, so that a few calls serve them all.
    """
    steps = [len(level) // (rows * _ROWS) for level in pyramid]
    # Every row of the smallest is read, so its last needs one below it.
    pyramid = [*pyramid[:-1], cv2.copyMakeBorder(pyramid[-1], 0, 1, 0, 0, cv2.BORDER_REPLICATE)]
    upper = np.concatenate([level[:-1:step] for level, step in zip(pyramid, steps, strict=True)], axis=1)
    lower = np.concatenate([level[1::step] for level, step in zip(pyramid, steps, strict=True)], axis=1)
    here, right, below, below_right = upper[:, :-1], upper[:, 1:], lower[:, :-1], lower[:, 1:]
    pairs = (here, right), (here, below), (here, below_right), (right, below)
    totals = (cv2.integral(cv2.absdiff(*pair))[::_ROWS] for pair in pairs)  # one at a time, since they are large
    starts, ends = _cell_columns(columns)
    sums = np.array([total[:, ends] - total[:, starts] for total in totals])
    means = (sums[:, 1:] - sums[:, :-1]) / (_ROWS * (ends - starts)).astype(np.float32)
    return means.reshape(DIRECTIONS, rows, len(SCALES), columns).transpose(1, 3, 2, 0).reshape(rows, columns, -1)


@lru_cache(64)
def _cell_columns(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell's differences start and end in those rows. Its last pixel has no neighbour in the cell."""
    widths = np.repeat([CELL // scale for scale in SCALES], columns)
    return widths.cumsum() - widths, widths.cumsum() - 1


def describe(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers for the whole picture, and a grid of numbers for each cell in its surroundings.

    They are logarithms, so that a weaker lamp or a softer lens moves them by the same step in any picture.
    """
    rows, columns, _ = cells.shape
    logs = _log(cells)
    flat, zones = logs.reshape(-1, CELL_MEASURES), _zones(rows, columns)
    mean, centre, left, right, top, bottom = zones @ flat
    spread = np.sqrt(zones[0] @ np.square(flat - mean))
    strong = _log(zones[0] @ cells.reshape(-1, CELL_MEASURES))  # here the cells with most to show count most
    # Sums and differences of opposite edges are the same in a mirrored picture.
    layout = np.array([centre, left + right, top + bottom, abs(left - right), abs(top - bottom)])
    whole = np.concatenate([mean, strong, spread, layout[:, _LAYOUT_MEASURES].ravel()])
    return whole, np.concatenate([logs, cv2.blur(logs, (3, 3)), np.broadcast_to(mean, logs.shape)], axis=2)


def brightness_and_sharpness(cells: np.ndarray) -> tuple[float, float]:
    means = (_zones(*cells.shape[:2])[0] @ cells.reshape(-1, CELL_MEASURES)).tolist()
    return means[GREY], sum(means[:DIRECTIONS]) / DIRECTIONS


def share_of_middle(marked: np.ndarray) -> float:
    """How much of the picture the marked cells are, where a cell counts more the nearer it is to the middle."""
    return min(float(_zones(*marked.shape)[1] @ marked.ravel()), 1)


def _log(levels: np.ndarray) -> np.ndarray:
    return np.log(levels + 1)


@lru_cache(64)
def _zones(rows: int, columns: int) -> np.ndarray:
    """Weights that average over all cells, the middle, and the left, right, top and bottom edges."""
    y, x = np.meshgrid(np.linspace(0, 1, rows + 2)[1:-1], np.linspace(0, 1, columns + 2)[1:-1], indexing="ij")
    middle = (x * (1 - x) * y * (1 - y)) ** 2
    weights = np.array([np.ones_like(x), middle, (1 - x) ** 5, x**5, (1 - y) ** 5, y**5], np.float32).reshape(6, -1)
    return weights / weights.sum(1, keepdims=True)
