"""Edit Labelme files."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from nodule_data.converters.drafts import declared_size
from nodule_data.converters.edits.changes import Change, ImageChanges
from nodule_data.converters.edits.json_text import Container, escape
from nodule_data.converters.edits.shapes import changed_notes, is_redrawn, reshape, rounded
from nodule_data.converters.edits.target import Target
from nodule_data.converters.labelme.reader import MADE_BY, decode_shape, join_groups
from nodule_data.converters.labelme.writer import encode, encode_box
from nodule_data.dataset.geometry import bounds, corners, scale_box
from nodule_data.dataset.model import Box, Sample, Shape


def edit(target: Target, images: Sequence[ImageChanges]) -> None:
    for sample, changes in images:
        path = sample.origin.annotation or target.sidecar_path(sample, ".json")
        if not sample.origin.annotation:
            image = os.path.relpath(sample.image, os.path.dirname(path)).replace(os.sep, "/")
            target.files.create(path, encode(sample, image))
        document = Container(target.files.read(path))
        shapes = _Shapes(document, sample)
        for change in changes:
            shapes.change(change)
        document["shapes"] = shapes.finish()
        target.files.write(path, str(document), escape)


class _Shapes:
    def __init__(self, document: Container, sample: Sample) -> None:
        self.items = document.open("shapes")
        self.records = [self.items[index] for index in range(len(self.items))]
        self.parts = [decode_shape(record, index) for index, record in enumerate(self.records)]
        self.written = {box.id: box for box in join_groups(self.parts)}
        self.dropped: set[int] = set()
        self.groups = [record.get("group_id") for record in self.records]
        self.parts_by_shape = {id(part.shapes[0]): part.id for part in self.parts if part.shapes}
        self.size = sample.width, sample.height
        # Shapes drawn on an embedded copy of another size were scaled on reading.
        self.drawn_size = declared_size(document.get("imageWidth"), document.get("imageHeight")) or self.size

    def finish(self) -> Container:
        self.items.drop(self.dropped)
        return self.items

    def change(self, change: Change) -> None:
        before, after = (box and self._scaled(box) for box in change)
        if before is None:
            if after:
                self._append(after, self._new_group() if len(after.shapes) > 1 else None)
            return
        written = self.written[before.id]
        places = [self.parts_by_shape[id(shape)] for shape in written.shapes] or [before.id]
        if after is None:
            self.dropped.update(places)
            return
        box = reshape(written, before, after)
        shapes = list(box.shapes or (Shape("rectangle", corners(box.xyxy)),))
        group = self.groups[before.id]
        renamed = after.label != before.label
        # Under its new name, the box must not fall into another instance with the same group id.
        if (group is None and len(shapes) > 1) or (renamed and self.groups.count(group) > len(places)):
            group = self._new_group() if group is not None or len(shapes) > 1 else None
        if is_redrawn(before, after):  # the parts that stayed keep their records
            stayed = {replace(shape, extra=None): place for shape, place in zip(written.shapes, places, strict=False)}
            kept = [stayed.pop(replace(shape, extra=None), None) for shape in shapes]
            spare = [place for place in places if place not in kept]
            pairs = [
                (spare.pop(0) if place is None and spare else place, s) for place, s in zip(kept, shapes, strict=True)
            ]
        else:
            pairs = list(zip(places, shapes, strict=False))
        self.dropped.update(set(places) - {place for place, _ in pairs})
        for position, (place, shape) in enumerate(pairs):
            if place is None:
                self._append(replace(after, shapes=(shape,)), group)
                continue
            values = self._drawing(place, shape) | (_notes(self.records[place], before, after) if position == 0 else {})
            if after.made_by and after.made_by != before.made_by:
                values[MADE_BY] = to_builtins(after.made_by)
            if renamed:
                values["label"] = after.label
            if group != self.groups[place]:
                values["group_id"] = group
            self.items[place] = self.records[place] | values

    def _drawing(self, place: int, shape: Shape) -> dict[str, Any]:
        part, record = self.parts[place], self.records[place]
        old = part.shapes[0] if part.shapes else Shape("rectangle", corners(part.xyxy))
        points = rounded(shape.points)
        if (old.kind, rounded(old.points), old.mask) == (shape.kind, points, shape.mask):
            return {}
        if old.kind == shape.kind == "rectangle":  # it keeps its two or four corners, in the order they were drawn
            was, now = bounds(old.points), bounds(points)  # type: ignore[arg-type]
            edges = [{was[axis]: now[axis], was[axis + 2]: now[axis + 2]} for axis in (0, 1)]
            points = [
                [
                    v if round(float(v), 6) == (new := edges[axis].get(float(v), v)) else new
                    for axis, v in enumerate(point)
                ]
                for point in record["points"]
            ]
        values: dict[str, Any] = {"points": points}
        if shape.kind != old.kind:
            values["shape_type"] = shape.kind
        if shape.mask != old.mask:
            values["mask"] = shape.mask
        return values

    def _append(self, box: Box, group: Any) -> None:
        for record in encode_box(box, group):
            record["points"] = rounded(record["points"])
            if self.records:  # an older Labelme's file gets no empty keys that it does not know
                like = self.records[-1]
                record = {key: record[key] for key in like if key in record} | record
                record = {key: value for key, value in record.items() if key in like or value not in (None, "", {})}
            self.items.append(record)

    def _new_group(self) -> int:
        group = 1 + max((group for group in self.groups if isinstance(group, int)), default=-1)
        self.groups.append(group)
        return group

    def _scaled(self, box: Box) -> Box:
        return box if self.size == self.drawn_size else scale_box(box, self.size, self.drawn_size)


def _notes(record: dict[str, Any], before: Box, after: Box) -> dict[str, Any]:
    notes = changed_notes(before, after)
    if after.difficult != before.difficult and "difficult" in record:  # X-AnyLabeling's own key
        notes["difficult"] = after.difficult
    return notes
