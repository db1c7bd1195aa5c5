"""One Labelme file as the reviewer saved it: which shapes are the labels that were sent, and what was accepted."""

from collections import defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodule_data.annotation import fix_folder as layout
from nodule_data.annotation.acceptance import Accepted, accept
from nodule_data.annotation.credit import credited
from nodule_data.annotation.differences import describe
from nodule_data.annotation.edits import NEW, ImageEdits
from nodule_data.annotation.fix_folder import ACCEPT, BOX_KEY, SUGGESTION_KEY, Page
from nodule_data.annotation.overlaps import TOUCHING
from nodule_data.annotation.suggestions import MARK, Suggestion
from nodule_data.converters.edits.changes import moved_edges
from nodule_data.converters.edits.shapes import outline
from nodule_data.converters.labelme.reader import decode_shape, join_groups
from nodule_data.dataset.geometry import box_iou, clip, corners, same_box
from nodule_data.dataset.model import Box, Sample, Shape
from nodule_data.system.findings import Finding


class ReturnedPage(NamedTuple):
    edits: ImageEdits
    waiting: int  # suggestions that are neither accepted nor deleted
    findings: list[Finding]


def read_page(page: Page, returned: Sample, model: str) -> ReturnedPage:
    """`returned` is the page's file, read as any Labelme file is. `model` made the suggestions."""
    accept_all = _ticked(returned.extra, layout.ACCEPT_ALL)
    labels, accepted, waiting = [], [], []
    for box in returned.boxes:
        if not _is_suggestion(box):
            labels.append(box)
        elif accept_all or _ticked(_extra(box), ACCEPT) or not box.label.startswith(MARK):  # or it was given a class
            accepted.append(box)
        else:
            waiting.append(box)
    kept, drawn = _sent_and_drawn(page.sample, labels)
    boxes, repeated = accept(kept, drawn, [meaning for box in accepted if (meaning := _meaning(page, box))])
    guesses = [own.box for box in accepted if (own := _sent_as(page, box))]
    guesses += [Box(box.label.removeprefix(MARK), box.xyxy) for box in accepted if not _sent_as(page, box)]
    boxes = credited(boxes, page.sample, guesses, model)
    notes = [("already-labelled", f"{describe(box)} is not added: that defect has a label.") for box in repeated]
    notes += [
        ("moved-not-accepted", f"shape {box.id + 1} ({box.label}) was drawn or moved, but not accepted: left out.")
        for box in waiting
        if _was_moved(page, box)
    ]
    edits = ImageEdits(page.sample, boxes, _ticked(returned.extra, layout.HARD), _ticked(returned.extra, layout.GOOD))
    return ReturnedPage(edits, len(waiting), [Finding(code, "warning", page.file, text) for code, text in notes])


def _is_suggestion(box: Box) -> bool:
    return _number(box, SUGGESTION_KEY) is not None or (box.label.startswith(MARK) and _number(box, BOX_KEY) is None)


def _sent_as(page: Page, box: Box) -> Suggestion | None:
    number = _number(box, SUGGESTION_KEY)
    return page.suggestions[number] if number is not None and 0 <= number < len(page.suggestions) else None


def _was_moved(page: Page, box: Box) -> bool:
    own = _sent_as(page, box)
    if own is None or own.is_round_label:
        return own is None
    return (own.box.xyxy, outline(own.box.shapes)) != (box.xyxy, outline(box.shapes))


def _meaning(page: Page, box: Box) -> Accepted | None:
    """What an accepted shape asks for. None if it is about a label and no longer lies on it."""
    named = not box.label.startswith(MARK)
    shown = next((suggestion for suggestion in page.suggestions if suggestion.shown_as == box.label), None)
    label = shown.label if shown else box.label.removeprefix(MARK)
    own, shapes = _sent_as(page, box), tuple(outline(box.shapes))
    if own and (target := _doubted(page.sample, own)) and box_iou(own.box.xyxy, box.xyxy) > TOUCHING:
        xyxy = own.xyxy if own.is_round_label else box.xyxy
        # Typing the class that "move" has already is only a way to accept it.
        named = named and (own.is_round_label or label != target.label)
        return Accepted(own.kind, label, xyxy, target.id, named, () if own.is_round_label else shapes)
    return Accepted("missing", label, box.xyxy, shapes=shapes) if shown is None or shown.kind == "missing" else None


def _doubted(sample: Sample, suggestion: Suggestion) -> Box | None:
    if (doubted := suggestion.doubted) is None:
        return None
    twins = (box for box in sample.boxes if same_box(box, doubted))
    return min(twins, key=lambda box: box.id != doubted.id, default=None)


def _sent_and_drawn(sample: Sample, labels: list[Box]) -> tuple[dict[int, Box], list[Box]]:
    """The labels that were sent and are still there, as edited and by id; and the new ones."""
    written, by_id, drawn = _as_written(sample), defaultdict(list), []
    for box in labels:
        if (id := _number(box, BOX_KEY)) in written:
            by_id[id].append(box)
        else:
            drawn.append(box)
    returned = {}
    for id, boxes in by_id.items():  # a copied shape repeats its id: the one that moved least is the label
        returned[id], *copies = sorted(boxes, key=lambda box: _distance(box, written[id]))
        drawn += copies
    for id in written.keys() - returned.keys():  # some tools drop the keys that they do not know
        if twin := next((box for box in drawn if box.xyxy == written[id].xyxy), None):
            drawn.remove(twin)
            returned[id] = twin
    kept = {box.id: _edited(box, written[box.id], returned[box.id]) for box in sample.boxes if box.id in returned}
    return kept, [replace(_without_keys(box), id=NEW) for box in drawn]


def _as_written(sample: Sample) -> dict[int | None, Box]:
    """By id, what each label reads back as. That is not quite the label where Labelme lacks its kind of shape."""
    parts = [decode_shape(record, index) for index, record in enumerate(layout.label_records(sample))]
    return {
        _number(box, BOX_KEY): replace(box, xyxy=clip(box.xyxy, sample.width, sample.height))
        for box in join_groups(parts)
    }


def _edited(sent: Box, written: Box, returned: Box) -> Box:
    """`sent`, with whatever differs between `written` and `returned`."""
    written, returned = _without_keys(written), _without_keys(returned)
    if replace(returned, id=0) == replace(written, id=0):
        return sent
    # Labelme's dialog can drop a shape's flags unasked, so only one that comes back unticked was taken off.
    flags = _flags(_extra(written)) | _flags(_extra(returned))
    extra = _extra(returned) | ({"flags": flags} if flags else {})
    shapes = returned.shapes
    if outline(shapes) == outline(written.shapes):
        shapes = sent.shapes or (Shape("rectangle", corners(sent.xyxy)),)
    return replace(
        sent,
        label=sent.label if returned.label.startswith(MARK) else returned.label,
        xyxy=moved_edges(sent.xyxy, written.xyxy, returned.xyxy),
        shapes=(replace(shapes[0], extra=extra or None), *shapes[1:]),
        difficult=flags.get("difficult") is True,
    )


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
