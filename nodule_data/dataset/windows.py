"""The one tile grid, shared by `tile`, training and inference."""

import math

from nodule_data.dataset.model import Transform
from nodule_data.system.findings import NoduleError


def tile_starts(length: int, size: int, overlap: int) -> list[int]:
    """Where tiles begin along one axis: as few as share `overlap` pixels or more, evenly spread from edge to edge."""
    if not 0 <= overlap < size:
        raise NoduleError(f"Tiles of {size} px cannot overlap by {overlap} px. Give an overlap from 0 to {size - 1}.")
    if length <= size:
        return [0]
    steps = math.ceil((length - size) / (size - overlap))
    return [step * (length - size) // steps for step in range(steps + 1)]


def tile_windows(width: int, height: int, size: int, overlap: int) -> list[Transform]:
    """Windows of one size that cover an image, row by row. `overlap` is in pixels. A short side is not padded."""
    columns, rows = tile_starts(width, size, overlap), tile_starts(height, size, overlap)
    return [Transform(x, y, min(size, width), min(size, height)) for y in rows for x in columns]
