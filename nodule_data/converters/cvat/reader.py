"""CVAT's XML. An image that it lists with no shape is free of defects, unless a tag says otherwise."""

from functools import partial
from typing import TYPE_CHECKING

from nodule_data.converters.cvat.frames import Frame, frames_of
from nodule_data.converters.cvat.shapes import KNOWN_KEYS, decode_drawing
from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size
from nodule_data.converters.listed_images import find_listed, split_in_name
from nodule_data.converters.signatures import signature
from nodule_data.converters.tree import Tree, split_named
from nodule_data.converters.voc.reader import parse
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_PARTS = ("version", "meta", "image", "track")
_IMAGE_KEYS = frozenset({"id", "name", "width", "height", "subset", "task_id", "job_id"})
recognises = signature(r"<annotations[\s>]", r"<(image|track|meta|version)[\s>]")


def _fill(frame: Frame, split: str | None, draft: Draft) -> None:
    keys, tags = frame.keys, []
    draft.declared = declared_size(keys.get("width"), keys.get("height"))
    find_listed(draft, keys.get("name", ""), split_named(keys.get("subset", "")) or split)
    for key in sorted(keys.keys() - _IMAGE_KEYS):
        draft.unread(key, keys[key])
    for index, drawing in enumerate(frame.drawings):
        if drawing.tag == "tag":
            tags.append(drawing.keys.get("label", ""))
            continue
        draft.add_shape(index, decode_drawing, drawing, index)
        for key in sorted(drawing.keys.keys() - KNOWN_KEYS.get(drawing.tag, drawing.keys)):
            draft.unread(key, drawing.keys[key])
        for name, text in drawing.attributes:
            if name != "difficult":
                draft.unread(name, text)
    if frame.between_key_frames:
        raise ValueError("a track passes through it, but has only key frames. Export it again, as CVAT for images")
    draft.add_tags("tag", tags)


def _read_frame(
    tree: Tree, options: ReadOptions, path: str, split: str | None, frames: list[Frame], at: int
) -> Reading:
    return Draft(tree, options, "cvat", path).read(partial(_fill, frames[at], split))


def _classes(root: "Element") -> list[str]:
    labels = root.iterfind("meta/*/labels/label")
    return [
        name for label in labels if (name := label.findtext("name", "").strip()) and label.findtext("type") != "tag"
    ]


def read(tree: Tree, options: ReadOptions) -> Contents:
    readings: list[Reading] = []
    classes: list[str] = []
    findings, paths = [], list(filter(recognises, tree.annotations(".xml")))
    for path in paths:
        name = tree.name(path)
        try:
            root = parse(read_bytes(path), options.encoding)
            if others := [child.tag for child in root if child.tag not in _PARTS]:
                raise ValueError(
                    f"it has a <{others[0]!s:.60}>, which CVAT does not write, and may hold shapes. Remove it"
                )
            frames = frames_of(root, tree, path)
        except (OSError, ValueError) as error:
            raise NoduleError(f"{path}: {error}.") from None
        classes += _classes(root)
        if frames and not any(frame.drawings for frame in frames):
            message = f"has no shapes, so its {len(frames):,} images count as free of defects. Is it labelled?"
            findings.append(Finding("no-shapes", "warning", name, message))
        # A worker has all frames from its start, so only their positions need to be sent.
        job = partial(_read_frame, tree, options, path, split_in_name(path), frames)
        readings += map_processes(job, range(len(frames)), f"Reading {name}")
    return Contents(readings, dict(enumerate(dict.fromkeys(classes))), findings, paths)
