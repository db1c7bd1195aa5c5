"""Who made the boxes that come back from a review: the person, or the model whose suggestions they saw."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.converters.edits.changes import ImageChanges
from nodule_data.dataset.identity import identify
from nodule_data.dataset.makers import encode_note, marked, note_file
from nodule_data.dataset.model import Box, MadeBy, Sample


def credited(boxes: Sequence[Box], sent: Sample, guesses: Iterable[Box], model: str) -> tuple[Box, ...]:
    """`boxes`, of which the new and changed ones that lie on one of the model's `guesses` are the model's."""
    maker = MadeBy(model, prelabel=not sent.labelled)
    as_sent = {(box.label, box.xyxy) for box in sent.boxes}
    found = marked(boxes, [replace(guess, made_by=maker) for guess in guesses])
    return tuple(box if (box.label, box.xyxy) in as_sent else new for box, new in zip(boxes, found, strict=True))


def maker_rewrites(root: str, images: Iterable[ImageChanges]) -> Iterator[Rewrite]:
    """The notes of `dataset.makers`, as they must be after these changes."""
    for sample, changes in images:
        gone = {before.id for before, _ in changes if before}
        boxes = [*(box for box in sample.boxes if box.id not in gone), *(after for _, after in changes if after)]
        if (sample.assisted or any(box.made_by for box in boxes)) and (digest := identify([sample])[0].digest):
            path = note_file(root, digest)
            if (old := read_if_there(path)) != (new := encode_note(boxes)):
                yield Rewrite(path, old, new)
