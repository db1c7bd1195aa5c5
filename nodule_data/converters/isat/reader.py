"""iSAT: polygons, of which those with one class and one group are one defect."""

from typing import Any

from nodule_data.converters.drafts import Contents, Draft, declared_size, finite, label_of, read_each
from nodule_data.converters.labelme.reader import join_draft_groups
from nodule_data.converters.signatures import signature
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.dataset.geometry import shape_bounds
from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.text import read_bytes, to_utf8

_ERASER = "__background__"
_INFO_KEYS = frozenset({"description", "folder", "name", "width", "height", "depth", "note"})
_OBJECT_KEYS = frozenset({"category", "group", "segmentation", "area", "layer", "bbox", "iscrowd", "note"})
recognises = signature(r'"info"\s*:\s*\{', r'"objects"\s*:\s*\[')


def _decode_object(record: Any, index: int) -> Box:
    points = record.get("segmentation") if isinstance(record, dict) else None
    if not (points and isinstance(points, list) and all(isinstance(p, list) and len(p) == 2 for p in points)):
        raise ValueError("its segmentation is not a list of points")
    group = round(finite([record.get("group") or 0])[0])
    extra = {"group_id": group} if group else None
    shape = Shape("polygon", tuple((x, y) for x, y in map(finite, points)), extra=extra)
    crowd = record.get("iscrowd") in (1, "1")
    return Box(label_of(record.get("category")), shape_bounds(shape), index, (shape,), crowd=crowd)


def _note_unread(draft: Draft, record: dict[str, Any], known: frozenset[str]) -> None:
    for key in sorted(record.keys() - known):
        draft.unread(key, str(record[key]))


def _fill(draft: Draft) -> None:
    path, tree = draft.annotation or "", draft.tree
    if not tree.with_stem(stem(path)) and not recognises(path):
        return draft.pass_over()
    document: Any = decode_json(to_utf8(read_bytes(path), draft.options.encoding), Any)
    if not (isinstance(document, dict) and isinstance(info := document.get("info"), dict)):
        return draft.pass_over()
    if not isinstance(records := document.get("objects"), list):
        raise ValueError("it has no list of objects. Save it again in iSAT")
    _note_unread(draft, document, frozenset({"info", "objects"}))
    _note_unread(draft, info, _INFO_KEYS)
    for index, record in enumerate(records):
        if isinstance(record, dict):
            _note_unread(draft, record, _OBJECT_KEYS)
            if record.get("category") == _ERASER:
                message = f"shape {index + 1} is {_ERASER}: not read, so it cuts no hole in the shapes below it."
                draft.note("background-shape", "warning", message, 1)
                continue
        draft.add_shape(index, _decode_object, record, index)
    join_draft_groups(draft)
    draft.written, draft.declared = str(info.get("name") or ""), declared_size(info.get("width"), info.get("height"))
    draft.image = tree.find_image(path, [stem(path), image_stem(draft.written)], draft.written)
    draft.split = tree.split_of(path, draft.image)
    return None


def read(tree: Tree, options: ReadOptions) -> Contents:
    return read_each(tree, options, "isat", ".json", _fill)
