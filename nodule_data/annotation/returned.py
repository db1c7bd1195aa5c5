"""Read a Labelme folder of fixes back."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nodule_data.annotation import fix_folder as layout
from nodule_data.annotation.edits import NEW, Edits, ImageEdits
from nodule_data.annotation.fix_folder import ACCEPT, BOX_KEY, SUGGESTION_KEY, Page
from nodule_data.annotation.overlaps import SAME_DEFECT, TOUCHING
from nodule_data.annotation.suggestions import MARK, Suggestion
from nodule_data.converters.edits.changes import moved_edges
from nodule_data.converters.edits.shapes import outline
from nodule_data.converters.labelme.reader import decode_shape, join_groups, read_file
from nodule_data.converters.tree import Tree
from nodule_data.dataset.geometry import box_iou, clip, corners, same_box
from nodule_data.dataset.model import Box, Sample, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system import records
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import MANIFEST, StrPath
from nodule_data.system.progress import track

_OPTIONS = ReadOptions(need_images=False)


def folder_edits(folder: StrPath) -> Edits:
    """What came back. A file that is missing says nothing about its image."""
    sent = records.load(Path(folder, MANIFEST), layout.Sent)
    tree = Tree(os.path.realpath(folder))
    files = {tree.name(path): path for path in tree.annotations(".json")}
    images, findings, waiting = [], [], 0
    for page in track(sent.pages, "Reading the fixes", len(sent.pages)):
        if (path := files.pop(page.file, None)) is None:
            message = f"is missing, so {page.sample.name} stays as it is. To clear an image, delete its shapes."
            findings.append(Finding("not-returned", "warning", page.file, message))
            continue
        if Path(path).read_bytes() == layout.encode_page(page):
            images.append(ImageEdits(page.sample, page.sample.boxes))
            waiting += len(page.suggestions)
            continue
        reading = read_file(tree, _OPTIONS, path)
        findings += [
            finding for finding in reading.findings if finding.code == "degenerate" or finding.severity == "error"
        ]
        if reading.sample is None:
            if not any(finding.severity == "error" for finding in reading.findings):
                findings.append(Finding("bad-annotation", "error", page.file, "is no longer a Labelme file."))
        elif not _is_of(reading.sample, page):
            message = f"is no longer the annotation of {page.image}, at {page.sample.width}x{page.sample.height}."
            findings.append(Finding("other-image", "error", page.file, message))
        else:
            sheet = _Sheet(page, reading.sample)
            images.append(sheet.edits())
            findings += sheet.findings
            waiting += sheet.waiting
    findings += [Finding("not-sent", "warning", name, "was not sent for review: passed over.") for name in files]
    if any(finding.severity == "error" for finding in findings):
        raise NoduleError(
            f"{folder}: nothing was changed. Mend those files, or delete them to leave them out.", findings
        )
    if waiting:
        findings.append(Finding("not-accepted", "info", str(folder), f"{waiting:,} suggestions are not accepted."))
    return Edits(sent.batch, sent.data, tuple(images), tuple(findings))


def _is_of(returned: Sample, page: Page) -> bool:
    same_size = (returned.width, returned.height) == (page.sample.width, page.sample.height)
    return same_size and os.path.splitext(returned.name)[0].lower() == os.path.splitext(page.image)[0].lower()


def _extra(box: Box) -> dict[str, Any]:
    return (box.shapes[0].extra or {}) if box.shapes else {}


def _number(box: Box, key: str) -> int | None:
    numbers = ((shape.extra or {}).get(key) for shape in box.shapes)
    return next((number for number in numbers if type(number) is int), None)


def _flags(extra: dict[str, Any] | None) -> dict[str, Any]:
    flags = (extra or {}).get("flags")
    return flags if isinstance(flags, dict) else {}


def _ticked(extra: dict[str, Any] | None, flag: str) -> bool:
    return _flags(extra).get(flag) is True


def _without_keys(box: Box) -> Box:
    def bare(shape: Shape) -> Shape:
        return replace(shape, extra={k: v for k, v in (shape.extra or {}).items() if k != BOX_KEY} or None)

    return replace(box, shapes=tuple(map(bare, box.shapes)))


def _distance(a: Box, b: Box) -> tuple[float, bool]:
    return sum(abs(p - q) for p, q in zip(a.xyxy, b.xyxy, strict=True)), a.label != b.label


class _Sheet:
    """One file that the reviewer saved."""

    def __init__(self, page: Page, returned: Sample) -> None:
        self.page, self.returned = page, returned
        self.findings: list[Finding] = []
        self.waiting = 0
        sample = page.sample
        self.sent = {box.id: box for box in sample.boxes}
        # What each box was written as, which is not quite the box where Labelme lacks its kind of shape.
        parts = [decode_shape(record, i) for i, record in enumerate(layout.label_records(sample))]
        self.written = {
            _extra(box)[BOX_KEY]: replace(box, xyxy=clip(box.xyxy, sample.width, sample.height))
            for box in join_groups(parts)
        }

    def edits(self) -> ImageEdits:
        claims, added, proposed = defaultdict(list), [], []
        for box in self.returned.boxes:
            id = _number(box, BOX_KEY)
            if _number(box, SUGGESTION_KEY) is not None or (box.label.startswith(MARK) and id is None):
                proposed.append(box)
            elif id in self.sent:
                claims[id].append(box)
            else:
                added.append(box)
        kept = {}
        for id, boxes in claims.items():  # a copied shape repeats its id: the one that moved least is the box
            own, *copies = sorted(boxes, key=lambda box: _distance(box, self.written[id]))
            kept[id] = self._edited(id, own)
            added += copies
        for id in self.sent.keys() - kept.keys():  # a tool that drops unknown keys
            twin = next((box for box in added if box.xyxy == self.written[id].xyxy), None)
            if twin is not None:
                added.remove(twin)
                kept[id] = self._edited(id, twin)
        new = [replace(_without_keys(box), id=NEW) for box in added]
        self._accept(proposed, kept, new)
        boxes = [*(kept[id] for id in self.sent if id in kept), *new]
        flags = self.returned.extra
        return ImageEdits(self.page.sample, tuple(boxes), _ticked(flags, layout.HARD), _ticked(flags, layout.GOOD))

    def _edited(self, id: int, box: Box) -> Box:
        sent, written, box = self.sent[id], _without_keys(self.written[id]), _without_keys(box)
        if replace(box, id=0) == replace(written, id=0):
            return sent
        shapes = box.shapes
        # Labelme's dialog can drop a shape's flags unasked, so only one that comes back unticked was taken off.
        flags = _flags(_extra(written)) | _flags(_extra(box))
        extra = _extra(box) | ({"flags": flags} if flags else {})
        if outline(shapes) == outline(written.shapes):
            shapes = sent.shapes or (Shape("rectangle", corners(sent.xyxy)),)
        shapes = (replace(shapes[0], extra=extra or None), *shapes[1:])
        label = sent.label if box.label.startswith(MARK) else box.label
        xyxy = moved_edges(sent.xyxy, written.xyxy, box.xyxy)
        return replace(sent, label=label, xyxy=xyxy, shapes=shapes, difficult=flags.get("difficult") is True)

    def _accept(self, proposed: list[Box], kept: dict[int, Box], new: list[Box]) -> None:
        """A suggestion is accepted by its flag, by the image's, or by being given a class."""
        suggestions = dict(enumerate(self.page.suggestions))
        by_name = {suggestion.shown_as: suggestion for suggestion in self.page.suggestions}
        used, drawn = set(), list(new)
        for box in proposed:
            number = _number(box, SUGGESTION_KEY)
            own = suggestions.get(number) if number is not None else None
            marked = box.label.startswith(MARK)
            if marked and not (_ticked(_extra(box), ACCEPT) or _ticked(self.returned.extra, layout.ACCEPT_ALL)):
                self.waiting += 1
                if own is None or (own.kind in ("missing", "badly_placed") and own.xyxy != box.xyxy):
                    message = f"shape {box.id + 1} ({box.label}) was drawn or moved, but not accepted: left out."
                    self.findings.append(Finding("moved-not-accepted", "warning", self.page.file, message))
                continue
            label = box.label
            if marked:
                label = by_name[label].label if label in by_name else label.removeprefix(MARK)
            # A second copy, or one that was dragged or pasted elsewhere, no longer speaks of the doubted label.
            in_place = own and number not in used and box_iou(own.xyxy, box.xyxy) > TOUCHING
            target = self._target(own) if own and in_place else None
            if own is None or target is None:
                redrawn = marked and any(box_iou(box.xyxy, other.xyxy) > SAME_DEFECT for other in drawn)
                if not redrawn and (box.label not in by_name or by_name[box.label].kind == "missing"):
                    new.append(Box(label, box.xyxy, NEW))
                continue
            used.add(number)
            if own.kind == "spurious" and marked:
                kept.pop(target.id, None)
            elif own.kind == "badly_placed":
                now = kept.get(target.id, target)
                kept[target.id] = replace(now, xyxy=box.xyxy, label=now.label if label == target.label else label)
            elif target.id in kept or not marked:
                kept[target.id] = replace(kept.get(target.id, target), label=label)

    def _target(self, suggestion: Suggestion) -> Box | None:
        if (doubted := suggestion.doubted) is None:
            return None
        twins = (box for box in self.sent.values() if same_box(box, doubted))
        return min(twins, key=lambda box: box.id != doubted.id, default=None)
