"""The one tile grid, shared by `tile` and inference."""

import math

from nodule_data.dataset.model import Transform
from nodule_data.system.findings import NoduleError

_LEAST_SNUG = 640  # smaller tiles need their spare overlap: without it, they were seen to miss more at the seams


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


def snug_windows(width: int, height: int, size: int, overlap: int, step: int) -> list[Transform]:
    """As many windows as `tile_windows` gives. Large ones shrink to what is needed, in multiples of `step`."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = len(tile_starts(length, size, overlap))
        needed = math.ceil((length + (count - 1) * overlap) / (count * step)) * step
        side = min(max(needed, _LEAST_SNUG), size)
        return [(start, side) for start in tile_starts(length, side, overlap)] if count > 1 else [(0, length)]

    return [Transform(x, y, wide, tall) for y, tall in spans(height) for x, wide in spans(width)]
