"""Which boxes a model made, for formats whose files have no place to say so.

Each such image has a note in a hidden folder of its dataset. The note is named by the image's content, so it outlasts
renaming. A box is known by its place, so it outlasts edits in other tools.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from nodule_data.dataset.geometry import box_iou, same_box
from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Box, Sample
from nodule_data.system import records

HOLD_MAKERS = ("labelme",)  # the formats that need no notes
_SAME_BOX = 0.5  # IoU


class _Note(records.Record, tag="makers"):
    boxes: list[Box]


def _folder(root: str | Path) -> Path:
    return Path(root, ".nodule-data", "made-by")


def note_file(root: str | Path, digest: str) -> Path:
    return _folder(root) / f"{digest}.json"


def encode_note(boxes: Iterable[Box]) -> bytes:
    return records.encode(_Note([Box(box.label, box.xyxy, made_by=box.made_by) for box in boxes if box.made_by]), False)


def write_notes(root: Path, samples: Iterable[Sample]) -> None:
    """For a new output, whose images are identified."""
    for sample in samples:
        if sample.digest and sample.assisted:
            _folder(root).mkdir(parents=True, exist_ok=True)
            note_file(root, sample.digest).write_bytes(encode_note(sample.boxes))


def with_makers(samples: Sequence[Sample], root: str) -> list[Sample]:
    """The samples read from `root`, with what its notes say."""
    noted = {os.path.splitext(name)[0] for name in os.listdir(_folder(root))} if _folder(root).is_dir() else set()
    if not noted:
        return list(samples)
    return [
        replace(sample, boxes=marked(sample.boxes, records.load(note_file(root, sample.digest), _Note).boxes))
        if sample.digest and sample.digest in noted
        else sample
        for sample in identify(samples)
    ]


def marked(boxes: Iterable[Box], guesses: Sequence[Box]) -> tuple[Box, ...]:
    """Each box that lies on one of `guesses` has that one's maker. If it differs from it, it was corrected."""
    by_place = {round(guess.xyxy[0]): guess for guess in guesses}  # spares most of the search

    def mark(box: Box) -> Box:
        guess = by_place.get(round(box.xyxy[0]))
        if guess is None or not same_box(guess, box):
            guess = max(guesses, key=lambda other: box_iou(other.xyxy, box.xyxy), default=None)
        if guess is None or guess.made_by is None or box_iou(guess.xyxy, box.xyxy) < _SAME_BOX:
            return box
        return replace(box, made_by=guess.made_by if same_box(guess, box) else replace(guess.made_by, corrected=True))

    return tuple(map(mark, boxes))
