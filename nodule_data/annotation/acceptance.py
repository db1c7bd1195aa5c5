"""What accepting a suggestion or a prediction does to an image's labels, in Labelme and in the App alike.

| Kind           | If accepted                    | If the reviewer also gave it a class |
|----------------|--------------------------------|--------------------------------------|
| `missing`      | It becomes a label             | It becomes a label of that class     |
| `badly_placed` | Its label moves to its place   | Its label moves and gets that class  |
| `wrong_class`  | Its label gets its class       | Its label gets that class            |
| `spurious`     | Its label is deleted           | Its label gets that class            |
| `matched`      | Nothing: its label is right    | Its label gets that class            |

One whose label the reviewer deleted stands in for that label, like a `missing` one. A new or moved label gets its
polygon, if it has one.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodule_data.annotation.edits import NEW
from nodule_data.annotation.overlaps import SAME_DEFECT, overlaps, two_scratches
from nodule_data.converters.edits.shapes import redrawn
from nodule_data.dataset.model import XYXY, Box, Shape


class Accepted(NamedTuple):
    kind: str
    label: str
    xyxy: XYXY
    target: Hashable | None = None  # the key of the label that it speaks of
    named: bool = False  # `label` is the reviewer's own choice
    shapes: tuple[Shape, ...] = ()


class Outcome(NamedTuple):
    boxes: tuple[Box, ...]  # all that the image should hold now
    repeated: list[Box]  # accepted, but left out: the defect has a label already


def accept(kept: Mapping[Any, Box], drawn: Sequence[Box], accepted: Sequence[Accepted]) -> Outcome:
    """`kept` holds, by any key, the labels that were sent and not deleted. `drawn` holds the reviewer's new ones."""
    labels, moved, new = dict(kept), set(), []
    for kind, label, xyxy, target, named, shapes in accepted:
        if kind == "spurious" and not named:
            labels.pop(target, None)
        elif kind == "missing" or target not in labels or (kind == "badly_placed" and target in moved):
            new.append(Box(label, xyxy, NEW, shapes))
        else:
            if kind == "badly_placed":
                labels[target] = redrawn(replace(labels[target], xyxy=xyxy), shapes)
                moved.add(target)
            if kind == "wrong_class" or named:
                labels[target] = replace(labels[target], label=label)
    return _add_once(list(labels.values()), drawn, new)


def _add_once(labels: list[Box], drawn: Sequence[Box], new: list[Box]) -> Outcome:
    """A new box gives way to a label of its class on the same defect, and to anything that was drawn there."""
    boxes, repeated = [*labels, *drawn], []
    rivals = [*boxes, *new]
    by_hand, standing = range(len(labels), len(boxes)), set(range(len(boxes)))
    same_defect = (overlaps(new, rivals) >= SAME_DEFECT) & ~two_scratches(new, rivals)
    for position, (box, row) in enumerate(zip(new, same_defect, strict=True), len(boxes)):
        on_same_defect = standing.intersection(row.nonzero()[0].tolist())
        if any(other in by_hand or rivals[other].label == box.label for other in on_same_defect):
            repeated.append(box)
        else:
            boxes.append(box)
            standing.add(position)
    return Outcome(tuple(boxes), repeated)
