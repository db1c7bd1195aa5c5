"""One row of a YOLO label file: a class id, then numbers that are shares of the image's size."""

from collections.abc import Iterable, Sequence

from nodule_data.converters.drafts import finite
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import XYXY, Box, Point, Shape

MAX_CLASSES = 10_000
BOX_WORDS = 5
FIRST_ROW = r"\A\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}[-+.\deE \t,;]*([\r\n]|\Z)"
_FARTHEST = 2  # a share beyond this is no overhang, but pixels


def decode_row(words: Sequence[str], index: int, names: dict[int, str], width: int, height: int) -> Box:
    """A box or a polygon, each with or without a score at its end. With no `names`, the id is the label."""
    class_id, *values = finite(words)
    if class_id % 1 or not 0 <= class_id < MAX_CLASSES or (names and class_id not in names):
        raise ValueError(f"class {class_id:g} is not among the {len(names) or MAX_CLASSES} classes")
    if len(values) < 4:
        raise ValueError(f"the row has {len(values) + 1} numbers, not 5")
    if len(words) > BOX_WORDS and _is_several_rows(words):
        raise ValueError(f"{len(words) // BOX_WORDS} rows are on one line. Each needs a line of its own")
    score = values.pop() if len(values) % 2 else None
    if score is not None and not 0 <= score <= 1:
        raise ValueError(f"its last number, {score:g}, is not a score. YOLO has no column for an angle or a track id")
    if max(values) > _FARTHEST:
        raise ValueError("its numbers look like pixels, but YOLO's are shares of the image's size, from 0 to 1")
    label = names.get(int(class_id), str(int(class_id)))
    if len(values) > 4:
        points = tuple(
            (round(x * width, 4), round(y * height, 4)) for x, y in zip(values[::2], values[1::2], strict=True)
        )
        return Box(label, bounds(points), index, (Shape("polygon", points),), score=score)
    x, y, dx, dy = values[0] * width, values[1] * height, abs(values[2]) * width / 2, abs(values[3]) * height / 2
    return Box(label, (round(x - dx, 4), round(y - dy, 4), round(x + dx, 4), round(y + dy, 4)), index, score=score)


def _is_several_rows(words: Sequence[str]) -> bool:
    """Whether every fifth word, and no other, is a whole number as a class id is."""
    whole = [place for place, word in enumerate(words) if word.isdecimal()]
    return not len(words) % BOX_WORDS and whole == list(range(0, len(words), BOX_WORDS))


def centre_and_size(xyxy: XYXY) -> tuple[Point, Point]:
    """The two pairs of numbers in a box's row."""
    x0, y0, x1, y1 = xyxy
    return ((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0)


def shares(pairs: Iterable[Point], width: int, height: int, decimals: int = 8) -> list[str]:
    """The words of a row after its class id, from a polygon's points or from `centre_and_size`."""
    return [f"{share:.{decimals}f}" for x, y in pairs for share in (x / width, y / height)]
