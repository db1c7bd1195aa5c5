"""A folder of fixes that comes back a second time, beside a copy of it that was applied.

It may be the same person's later work, or another person's share. So it revises the earlier fixes to the boxes that
it has fixed too. An earlier fix that it merely lacks stays.
"""

from pathlib import Path

from msgspec.structs import replace

from nodule_data.annotation.differences import describe, differences
from nodule_data.annotation.edits import NEW, Edits, ImageEdits
from nodule_data.annotation.merged import MERGED, merged_boxes
from nodule_data.annotation.overlaps import versions
from nodule_data.converters.edits.changes import Change
from nodule_data.dataset.model import Box
from nodule_data.system.findings import Finding


def with_earlier_returns(edits: Edits, store: Path) -> Edits:
    """`store` is that of the folder which `edits` were read from."""
    states = sorted(store.parent.parent.glob(f"*/{store.name}/{MERGED}"), key=lambda path: path.stat().st_mtime)
    earlier = merged_boxes(edits, (path.parent for path in states if path.parent != store))
    applied_here = merged_boxes(edits, [store]) if earlier else {}
    bases, findings = {}, []
    for image in edits.images:
        if (name := image.sent.name) in earlier and name not in applied_here:
            bases[name], lacking = _revised(image, earlier[name])
            findings += [Finding("earlier-return", "warning", name, _stays(change)) for change in lacking]
    return replace(edits, applied_elsewhere=bases, findings=(*edits.findings, *findings))


def _revised(image: ImageEdits, earlier: tuple[Box, ...]) -> tuple[tuple[Box, ...], list[Change]]:
    """The sent boxes with those earlier fixes that this return has a version of; and the other earlier fixes."""
    fixed = {before.id: after for before, after in differences(image.sent.boxes, image.boxes) if before}
    drawn = [box for box in image.boxes if box.id == NEW]
    base, added, lacking = {box.id: box for box in image.sent.boxes}, [], []
    for change in differences(image.sent.boxes, earlier):
        before, after = change
        if before and before.id in fixed:
            if after:  # if it was deleted, the merge finds that the two agree or conflict
                base[before.id] = after
        elif not before and after and (alike := versions(after, drawn)):
            added.append(after)
            del drawn[alike[0]]
        else:
            lacking.append(change)
    return (*base.values(), *added), lacking


def _stays(change: Change) -> str:
    box = describe(next(filter(None, change)))
    return f"{box} was {change.kind} in another copy of this folder, but not in this one. That fix stays."
