"""What a reviewer did to an image's labels, in the frame that they saw."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodule_data.annotation.edits import NEW
from nodule_data.converters.edits.changes import Change
from nodule_data.converters.edits.shapes import changed_notes, is_redrawn
from nodule_data.dataset.geometry import UNTOUCHED_PX
from nodule_data.dataset.model import XYXY, Box


def differences(sent: Sequence[Box], returned: Iterable[Box]) -> list[Change]:
    """A box of `sent` is known by its id. One that an earlier apply added has none: its class and place tell."""
    known = {box.id: box for box in sent if box.id != NEW}
    added_earlier: dict[tuple[str, XYXY], list[Box]] = defaultdict(list)
    for box in sent:
        if box.id == NEW:
            added_earlier[box.label, box.xyxy].append(box)
    changes = []
    for box in returned:
        twins = added_earlier.get((box.label, box.xyxy))
        before = known.pop(box.id, None) or (twins.pop() if twins else None)
        if before is None:
            changes.append(Change(None, box))
        elif box is not before and (after := _if_edited(before, box)):
            changes.append(Change(before, after))
    gone = [*known.values(), *(box for twins in added_earlier.values() for box in twins)]
    return changes + [Change(box, None) for box in gone]


def _if_edited(before: Box, box: Box) -> Box | None:
    x0, y0, x1, y1 = (
        old if abs(old - new) < UNTOUCHED_PX else new for old, new in zip(before.xyxy, box.xyxy, strict=True)
    )
    after = replace(box, id=before.id, xyxy=(x0, y0, x1, y1))
    same = (after.label, after.xyxy, after.difficult) == (before.label, before.xyxy, before.difficult)
    return None if same and not is_redrawn(before, after) and not changed_notes(before, after) else after


def describe(box: Box) -> str:
    return f"{box.label!r} at ({', '.join(f'{edge:.0f}' for edge in box.xyxy)})"
