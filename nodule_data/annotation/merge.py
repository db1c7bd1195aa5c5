"""The three-way merge of one image: what was sent, what came back, and the original as it is now.

Positions in a file shift as people edit it, so a box is known by its class and place. Its id is only a first guess.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.annotation.edits import NEW, ImageEdits
from nodule_data.annotation.originals import in_frame
from nodule_data.annotation.overlaps import SAME_DEFECT, TOUCHING
from nodule_data.converters.edits.changes import Change, moved_edges
from nodule_data.converters.edits.shapes import changed_notes, is_redrawn
from nodule_data.dataset.geometry import ROUNDING_PX, box_iou, box_to_original, clip, same_place, transform_shape, union
from nodule_data.dataset.model import XYXY, Box, Sample, Shape, Transform
from nodule_data.evaluation.overlap import iou_matrix
from nodule_data.system.findings import Finding

_NOISE = 0.011  # px: an edge that differs by less was not touched


class Merge(NamedTuple):
    changes: list[Change]  # in the original's frame
    findings: list[Finding]  # an error is a conflict, and its change is left out


def differences(sent: Sequence[Box], returned: Iterable[Box]) -> list[Change]:
    """What the reviewer did, in the frame that they saw."""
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
            continue
        if box is before:
            continue
        x0, y0, x1, y1 = (
            old if abs(old - new) < _NOISE else new for old, new in zip(before.xyxy, box.xyxy, strict=True)
        )
        after = replace(box, id=before.id, xyxy=(x0, y0, x1, y1))
        same = (after.label, after.xyxy, after.difficult) == (before.label, before.xyxy, before.difficult)
        if not same or is_redrawn(before, after) or changed_notes(before, after):
            changes.append(Change(before, after))
    gone = [*known.values(), *(box for twins in added_earlier.values() for box in twins)]
    return changes + [Change(box, None) for box in gone]


def merge(original: Sample, copies: Sequence[ImageEdits]) -> Merge:
    """Carry the edits on every copy of an image over to the original."""
    file = original.origin.annotation or original.image
    findings: list[Finding] = []
    edited: dict[int, list[tuple[Change, Sample]]] = {}
    added: list[tuple[Box, Sample]] = []
    for copy in copies:
        frame = _Frame(original, copy)
        for change in frame.changes:
            if change.before:
                edited.setdefault(change.before.id, []).append((change, copy.sent))
            elif change.after:
                _add(added, change.after, copy.sent)
        findings += [Finding("conflict", "error", file, message) for message in frame.conflicts]
        if frame.edited_meanwhile and not findings:
            message = "was edited after it was sent, in other boxes. Both sets of edits are kept."
            findings.append(Finding("source-edited", "warning", file, message))
    changes = []
    for (change, first), *others in edited.values():
        rival = next((sent for other, sent in others if not _agree(change.after, other.after)), None)
        if rival and change.before:
            message = f"{describe(change.before)} was fixed in one way on {first.name} and in another on {rival.name}."
            findings.append(Finding("conflict", "error", file, message))
        else:
            changes.append(change)
    return Merge(changes + [Change(None, box) for box, _ in added], findings)


def describe(box: Box) -> str:
    return f"{box.label!r} at ({', '.join(f'{edge:.0f}' for edge in box.xyxy)})"


class _Frame:
    """The merge for one copy. The original's boxes are looked at as that copy shows them."""

    def __init__(self, original: Sample, copy: ImageEdits) -> None:
        self.original, self.transform = original, copy.sent.origin.transform
        self.changes: list[Change] = []
        self.conflicts: list[str] = []
        self.boxes = {box.id: box for box in original.boxes}
        self.shown = in_frame(original, self.transform)
        self.xyxy = np.array([box.xyxy for box in self.shown], float).reshape(-1, 4)
        self.rows = {box.id: row for row, box in enumerate(self.shown)}
        self.free = np.ones(len(self.shown), bool)

        wanted = differences(copy.sent.boxes, copy.boxes)
        touched = {id(change.before) for change in wanted}
        # The order matters among twins: each box of the original stands for one box only.
        kept = [self._claim(box) for box in copy.sent.boxes if id(box) not in touched]
        found = [change.before and self._claim(change.before) for change in wanted]
        done = [
            change.after and not now and self._claim(change.after) for change, now in zip(wanted, found, strict=True)
        ]
        for change, now, already in zip(wanted, found, done, strict=True):
            if now:
                self.changes.append(self._carry(change, now))
            elif not already:
                self._settle(change)
        strangers = self.transform is None and bool(self.free.any())
        self.edited_meanwhile = bool(self.changes) and (strangers or None in kept)

    def _claim(self, box: Box) -> Box | None:
        """The original's box of that class and place, if no other has claimed it."""
        row = self.rows.get(box.id, -1)
        if row < 0 or not self.free[row] or self.shown[row].xyxy != box.xyxy or self.shown[row].label != box.label:
            distance = np.abs(self.xyxy - box.xyxy).max(1)
            near = [r for r in np.flatnonzero(self.free & (distance < ROUNDING_PX)) if self.shown[r].label == box.label]
            if not near:
                return None
            row = int(min(near, key=lambda r: (distance[r], self.shown[r].id != box.id)))
        self.free[row] = False
        return self.boxes[self.shown[row].id]

    def _nearest(self, box: Box, floor: float) -> Box | None:
        overlap = iou_matrix(np.array([box.xyxy], float), self.xyxy)[0] * self.free
        return self.shown[int(overlap.argmax())] if overlap.size and overlap.max() > floor else None

    def _settle(self, change: Change) -> None:
        """A change whose box the original does not hold as it was sent."""
        before, after = change
        if before:
            other = self._nearest(before, TOUCHING)
            if other is None and before.id in self.rows and self.free[self.rows[before.id]]:
                other = self.shown[self.rows[before.id]]  # moved right away, it keeps its position in the file
            if other or after:
                theirs = f"changed to {describe(self.boxes[other.id])}" if other else "deleted"
                self.conflicts.append(
                    f"{describe(self._placed(before))} was {change.kind} in review, but {theirs} in the source."
                )
        elif after:
            other = self._nearest(after, SAME_DEFECT)
            if other is None:
                self.changes.append(Change(None, self._placed(after)))
            elif other.label != after.label:
                self.conflicts.append(
                    f"{describe(self._placed(after))} was added in review, and meanwhile the source got "
                    f"{describe(self.boxes[other.id])}."
                )

    def _placed(self, box: Box) -> Box:
        """A box of the copy, on the original."""
        shapes = box.shapes
        if t := self.transform:
            unflip, uncut = replace(t, x=0, y=0), Transform(-t.x, -t.y, self.original.width, self.original.height)
            shapes = tuple(transform_shape(transform_shape(shape, unflip), uncut) for shape in shapes)
        return replace(box, xyxy=box_to_original(box.xyxy, self.transform), shapes=shapes)

    def _carry(self, change: Change, now: Box) -> Change:
        """Only what the reviewer changed is carried over: the copy may have lost the rest."""
        if change.before is None or change.after is None:
            return Change(now, None)
        before, after = self._placed(change.before), self._placed(change.after)
        shapes = now.shapes
        whole = same_place(before.xyxy, now.xyxy)
        if is_redrawn(before, after) and whole:
            shapes = after.shapes
        elif notes := changed_notes(before, after):
            first, *rest = shapes or (Shape("rectangle", (now.xyxy[:2], now.xyxy[2:])),)
            shapes = (replace(first, extra={**(first.extra or {}), **notes}), *rest)
        return Change(
            now,
            replace(
                now,
                label=after.label,
                xyxy=moved_edges(now.xyxy, before.xyxy, after.xyxy),
                shapes=shapes,
                difficult=now.difficult if after.difficult == before.difficult else after.difficult,
            ),
        )


def _agree(a: Box | None, b: Box | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.label == b.label and box_iou(a.xyxy, b.xyxy) > 0.9


def _seen_by(sent: Sample, xyxy: XYXY) -> XYXY:
    x, y, _, _ = box_to_original((0, 0, sent.width, sent.height), sent.origin.transform)
    x0, y0, x1, y1 = clip((xyxy[0] - x, xyxy[1] - y, xyxy[2] - x, xyxy[3] - y), sent.width, sent.height)
    return x0 + x, y0 + y, x1 + x, y1 + y


def _add(added: list[tuple[Box, Sample]], box: Box, sent: Sample) -> None:
    """One defect that was added on two copies is one box, even if each tile shows a part of it."""
    for position, (other, where) in enumerate(added):
        if where is not sent and other.label == box.label:
            shared, theirs = _seen_by(where, box.xyxy), _seen_by(sent, other.xyxy)
            if box_iou(shared, theirs) > SAME_DEFECT:
                if shared != box.xyxy:
                    added[position] = replace(other, xyxy=union([other.xyxy, box.xyxy]), shapes=()), sent
                return
    added.append((box, sent))
