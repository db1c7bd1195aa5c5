"""What the numbers after a row's fifth are. One row cannot tell key points from a polygon, but a whole set can."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

from nodule_data.converters.yolo.rows import BOX_WORDS
from nodule_data.system.text import read_bytes, to_text

_VISIBILITY = (0, 1, 2)
_MARGIN = 0.02  # of the image, by which a key point may lie outside its box


def _rows(paths: Iterable[str], encoding: str | None) -> Iterator[list[float]]:
    for path in paths:
        with suppress(OSError, ValueError):  # a bad file is reported when it is read
            lines = to_text(read_bytes(path), encoding).splitlines()
            yield from ([float(word) for word in line.split()] for line in lines if line.strip())


def _in_box(row: list[float], x: float, y: float) -> bool:
    return abs(x - row[1]) <= row[3] / 2 + _MARGIN and abs(y - row[2]) <= row[4] / 2 + _MARGIN


def find_key_points(paths: Iterable[str], encoding: str | None) -> tuple[int, Literal["sure", "likely", "none"]]:
    """How many numbers each row has after its box, and whether they are key points.

    Key points make all rows equally long. Sure: every third number is 0, 1 or 2, a point's visibility. Likely: the
    points lie in the box, but its size, taken as a point, mostly does not. In a polygon that would be one more corner.
    """
    length, triples, pairs, sizes_outside = 0, True, True, 0
    for row in _rows(paths, encoding):
        length, rest = length or len(row), row[BOX_WORDS:]
        triples = triples and not len(rest) % 3 and all(value in _VISIBILITY for value in rest[2::3])
        pairs = pairs and not len(rest) % 2 and all(_in_box(row, *p) for p in zip(rest[::2], rest[1::2], strict=True))
        if not rest or len(row) != length or not (triples or pairs):
            return 0, "none"
        sizes_outside += -1 if _in_box(row, row[3], row[4]) else 1
    if length and (triples or sizes_outside > 0):
        return length - BOX_WORDS, "sure" if triples else "likely"
    return 0, "none"
