"""The three-way merge of one image: what was sent, what came back, and the original as it is now.

Positions in a file shift as people edit it, so a box is known by its class and place. Its id is only a first guess.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.annotation.carry import carry, on_original
from nodule_data.annotation.differences import describe, differences
from nodule_data.annotation.edits import ImageEdits
from nodule_data.annotation.originals import in_frame
from nodule_data.annotation.overlaps import SAME_DEFECT, TOUCHING, overlaps, versions
from nodule_data.converters.edits.changes import Change
from nodule_data.converters.edits.shapes import is_redrawn
from nodule_data.dataset.geometry import ROUNDING_PX, box_iou, box_to_original, clip, same_place, union
from nodule_data.dataset.model import XYXY, Box, Sample
from nodule_data.system.findings import Finding

_SAME_FIX = 0.9  # IoU of one box, fixed by hand on two tiles or flips


class Merge(NamedTuple):
    changes: list[Change]  # in the original's frame
    findings: list[Finding]  # an error is a conflict, and its change is left out


def merge(original: Sample, copies: Sequence[ImageEdits]) -> Merge:
    """Carry the edits on every copy of an image over to the original."""
    findings: list[Finding] = []
    edited: dict[int, list[tuple[Change, Sample]]] = defaultdict(list)  # by the id of the original's box
    added: list[tuple[Box, Sample]] = []
    for copy in copies:
        changes, found = _CopyMerge(original, copy.sent).merge(copy.boxes)
        findings += [finding for finding in found if finding not in findings]
        for change in changes:
            if change.before:
                edited[change.before.id].append((change, copy.sent))
            elif change.after:
                _add_once(added, change.after, copy.sent)
    agreed = []
    for (change, first), *others in edited.values():
        rival = next((sent for other, sent in others if not _agree(change.after, other.after)), None)
        if rival and change.before:
            message = f"{describe(change.before)} was fixed in one way on {first.name} and in another on {rival.name}."
            findings.append(_conflict(original, message))
        else:
            agreed.append(change)
    return Merge(agreed + [Change(None, box) for box, _ in added], findings)


def _file(original: Sample) -> str:
    return original.origin.annotation or original.image


def _conflict(original: Sample, message: str) -> Finding:
    return Finding("conflict", "error", _file(original), message)


class _SourceBoxes:
    """The original's boxes as one copy shows them. Each stands for one box of the review: the first to claim it."""

    def __init__(self, original: Sample, copy: Sample) -> None:
        self.whole = {box.id: box for box in original.boxes}
        self._shown = in_frame(original, copy.origin.transform)
        self._xyxy = np.array([box.xyxy for box in self._shown], float).reshape(-1, 4)
        self._rows = {box.id: row for row, box in enumerate(self._shown)}
        self._free = np.ones(len(self._shown), bool)

    def claim(self, box: Box) -> Box | None:
        """The original's whole box of that class and place, if it is not claimed yet."""
        row = self._rows.get(box.id, -1)
        if row < 0 or not self._free[row] or (self._shown[row].label, self._shown[row].xyxy) != (box.label, box.xyxy):
            distance = np.abs(self._xyxy - box.xyxy).max(1)
            near = np.flatnonzero(self._free & (distance <= ROUNDING_PX)).tolist()
            if not (twins := [row for row in near if self._shown[row].label == box.label]):
                return None
            row = min(twins, key=lambda row: (distance[row], self._shown[row].id != box.id))
        self._free[row] = False
        return self.whole[self._shown[row].id]

    def shown(self, whole: Box) -> Box:
        return self._shown[self._rows[whole.id]]

    def unclaimed(self) -> list[Box]:
        """In the copy's frame."""
        return [self._shown[row] for row in np.flatnonzero(self._free)]


class _CopyMerge:
    """The merge of the edits on one copy: the image itself, a flip or a tile."""

    def __init__(self, original: Sample, sent: Sample) -> None:
        self.original, self.sent = original, sent
        self.source = _SourceBoxes(original, sent)
        self.changes: list[Change] = []
        self.findings: list[Finding] = []

    def merge(self, returned: Sequence[Box]) -> Merge:
        wanted = differences(self.sent.boxes, returned)
        # The order of the claims matters among twins: untouched boxes, edited ones, then fixes that the source has too.
        touched = {id(change.before) for change in wanted}
        untouched = [self.source.claim(box) for box in self.sent.boxes if id(box) not in touched]
        unmatched = []
        for before, after in wanted:
            if before and (whole := self.source.claim(before)):
                self._edit(whole, before, after)
            else:
                unmatched.append(Change(before, after))
        still_due = [change for change in unmatched if not (change.after and self.source.claim(change.after))]
        strangers = self.source.unclaimed()
        for before, after in still_due:
            if before:
                self._edit_changed_box(before, after, _successor(before, strangers))
            elif after:
                self._add(after, strangers)
        # A tile is sent without its slivers, so there a stranger is no sign of an edit.
        edited_meanwhile = None in untouched or (strangers and self.sent.origin.transform is None)
        if edited_meanwhile and self.changes and not self.findings:
            self._warn("source-edited", "was edited after it was sent, in other boxes. Both sets of edits are kept.")
        return Merge(self.changes, self.findings)

    def _edit(self, whole: Box, before: Box, after: Box | None) -> None:
        """The reviewer changed a box that the source still has as it was sent."""
        if after is None:
            self.changes.append(Change(whole, None))
            return
        if is_redrawn(before, after) and all(_other_polygon(self.source.shown(whole), box) for box in (before, after)):
            message = f"the outline of {describe(whole)} was changed in review, and in another way in the source."
            self.findings.append(_conflict(self.original, message))
            return
        box, in_part = carry(whole, self._placed(before), self._placed(after), _window(self.sent))
        if box != whole:
            self.changes.append(Change(whole, box))
        if in_part:
            self._warn(
                "cut-by-tile",
                f"{describe(whole)} continues past the edge of {self.sent.name}, so a part of the fix is left out. "
                "Fix it on the whole image.",
            )

    def _edit_changed_box(self, before: Box, after: Box | None, successor: Box | None) -> None:
        """Both sides changed a box. That is a conflict, unless both deleted it."""
        if successor or after:
            ours = f"{describe(self._placed(before))} was {Change(before, after).kind} in review"
            theirs = f"changed to {describe(self.source.whole[successor.id])}" if successor else "deleted"
            self.findings.append(_conflict(self.original, f"{ours}, but {theirs} in the source."))

    def _add(self, box: Box, strangers: list[Box]) -> None:
        """The reviewer added a box. The source may have a label on that defect, which they did not see."""
        ours, alike = self._placed(box), (strangers[place] for place in versions(box, strangers))
        rival = next((b for b in alike if b.label == box.label or box_iou(b.xyxy, box.xyxy) > SAME_DEFECT), None)
        if rival is None:
            self.changes.append(Change(None, ours))
            return
        theirs = self.source.whole[rival.id]
        if rival.label == box.label and not same_place(self._placed(rival).xyxy, theirs.xyxy):
            self._warn("cut-by-tile", f"{describe(ours)} is not added: it is a part of {describe(theirs)}.")
        else:
            message = f"{describe(ours)} was added in review, and meanwhile the source got {describe(theirs)}."
            self.findings.append(_conflict(self.original, message))

    def _placed(self, box: Box) -> Box:
        return on_original(box, self.sent, self.original)

    def _warn(self, code: str, message: str) -> None:
        self.findings.append(Finding(code, "warning", _file(self.original), message))


def _successor(sent_box: Box, strangers: list[Box]) -> Box | None:
    """What a box has become in the source. One that was moved right away keeps its position in the file."""
    (overlap,) = overlaps([sent_box], strangers)
    if overlap.size and overlap.max() > TOUCHING:
        return strangers[overlap.argmax()]
    return next((box for box in strangers if box.id == sent_box.id), None)


def _other_polygon(a: Box, b: Box) -> bool:
    """Whether each is one polygon, and they differ by more than a stretch. Other shapes may change in a conversion."""
    if any([shape.kind for shape in box.shapes] != ["polygon"] for box in (a, b)):
        return False
    ours, theirs = (np.array(box.shapes[0].points, float) for box in (a, b))
    if ours.shape != theirs.shape:
        return True
    stretched = (theirs - theirs.min(0)) * np.ptp(ours, 0) / np.ptp(theirs, 0).clip(1e-9) + ours.min(0)
    return bool(np.abs(stretched - ours).max() > ROUNDING_PX)


def _agree(a: Box | None, b: Box | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.label == b.label and box_iou(a.xyxy, b.xyxy) > _SAME_FIX


def _window(sent: Sample) -> XYXY:
    """The part of the original that a copy shows."""
    return box_to_original((0, 0, sent.width, sent.height), sent.origin.transform)


def _seen_by(sent: Sample, xyxy: XYXY) -> XYXY:
    x, y, _, _ = _window(sent)
    x0, y0, x1, y1 = clip((xyxy[0] - x, xyxy[1] - y, xyxy[2] - x, xyxy[3] - y), sent.width, sent.height)
    return x0 + x, y0 + y, x1 + x, y1 + y


def _add_once(added: list[tuple[Box, Sample]], box: Box, sent: Sample) -> None:
    """One defect that was added on two copies is one box, even if each tile shows a part of it."""
    for position, (other, where) in enumerate(added):
        if where is not sent and other.label == box.label:
            shared, theirs = _seen_by(where, box.xyxy), _seen_by(sent, other.xyxy)
            if box_iou(shared, theirs) > SAME_DEFECT:
                if shared != box.xyxy:
                    added[position] = replace(other, xyxy=union([other.xyxy, box.xyxy]), shapes=()), sent
                return
    added.append((box, sent))
