"""Some pages come with no suggestions and are never learned from. They are the val and test of honest scores."""

from collections.abc import Iterable

from msgspec import Struct

from nodule_data.dataset.model import HELD_OUT

_EVERY = 5  # at most one image in so many
_ENOUGH_IMAGES, _ENOUGH_BOXES = 20, 50  # either is enough for a split. Each of these boxes is drawn by hand


class Tally(Struct):
    images: int = 0
    boxes: float = 0


def tallies(images: Iterable[tuple[str, float]]) -> dict[str, Tally]:
    """From each image's split and number of boxes."""
    found = {name: Tally() for name in ("train", *HELD_OUT)}
    for split, boxes in images:
        if tally := found.get(split):
            tally.images, tally.boxes = tally.images + 1, tally.boxes + boxes
    return found


def short_splits(so_far: dict[str, Tally]) -> list[str]:
    return [name for name in HELD_OUT if so_far[name].images < _ENOUGH_IMAGES and so_far[name].boxes < _ENOUGH_BOXES]


def next_split(so_far: dict[str, Tally]) -> str:
    held, short = sum(so_far[name].images for name in HELD_OUT), short_splits(so_far)
    if short and so_far["train"].images >= (_EVERY - 1) * (held + 1):
        return min(short, key=lambda name: so_far[name].images)
    return "train"
