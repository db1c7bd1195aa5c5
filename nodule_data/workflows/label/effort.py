"""How much work each image was, and whether more labelling still makes the next one less."""

from collections.abc import Sequence

from msgspec import Struct

from nodule_data.annotation.overlaps import SAME_DEFECT, TOUCHING, overlaps
from nodule_data.dataset.model import Box

_LEAST_IMAGES, _LEAST_BOXES = 10, 100  # in a stretch of images whose edits are compared with the stretch before
_STILL_FALLING = 0.9
_SHOWN = 8


class Effort(Struct, frozen=True):
    image: str
    boxes: int
    edits: int
    suggested: bool  # False: labelled with no model's help


def count_edits(shown: Sequence[Box], final: Sequence[Box]) -> int:
    """Boxes that were drawn, deleted, renamed, or moved so far that they did not count as found."""
    iou, pairs, edits = overlaps(shown, final), 0, 0
    while iou.size and (best := iou.max()) > TOUCHING:
        row, column = divmod(int(iou.argmax()), len(final))
        edits += int(best < SAME_DEFECT) + (shown[row].label != final[column].label)
        iou[row, :] = iou[:, column] = 0
        pairs += 1
    return edits + len(shown) + len(final) - 2 * pairs


def _stretches(efforts: Sequence[Effort]) -> list[float]:
    """Edits for each box, in full stretches of pre-labelled images. The latest comes first."""
    rates, images, boxes, edits = [], 0, 0, 0
    for effort in (effort for effort in reversed(efforts) if effort.suggested):
        images, boxes, edits = images + 1, boxes + effort.boxes, edits + effort.edits
        if images >= _LEAST_IMAGES and boxes >= _LEAST_BOXES:
            rates.append(edits / boxes)
            images = boxes = edits = 0
    return rates


def still_pays(efforts: Sequence[Effort]) -> bool | None:
    """Whether the edits have fallen over the last two stretches. None until there are three."""
    rates = _stretches(efforts)
    return min(rates[:2]) < _STILL_FALLING * rates[2] if len(rates) > 2 else None


def progress_text(done: int, remaining: int, efforts: Sequence[Effort]) -> str:
    sentences = [f"{done:,} of {done + remaining:,} done."]
    if efforts:
        sentences.append(f"Edits on the last images: {', '.join(str(effort.edits) for effort in efforts[-_SHOWN:])}.")
    if rates := _stretches(efforts)[:_SHOWN]:
        sentences.append(f"For each 100 boxes, over time: {', '.join(f'{100 * rate:.0f}' for rate in rates[::-1])}.")
    if still_pays(efforts) is False:
        sentences.append("Edits no longer fall, so more images like these will teach the model little.")
    return " ".join(sentences)
