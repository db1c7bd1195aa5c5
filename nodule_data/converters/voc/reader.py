"""Pascal VOC: one XML file an image, and split lists in `ImageSets/Main`."""

import os
from collections import defaultdict
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from nodule_data.converters.drafts import Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.split_lists import settle
from nodule_data.converters.text import RESTORE, read_lines
from nodule_data.converters.tree import Tree, image_stem, split_named, stem
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import Box, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes, to_utf8

if TYPE_CHECKING:
    from lxml.etree import _Element as Element


CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TRUE = ("1", "true", "True")


@cache
def _parser(encoding: str | None = None) -> Any:
    from lxml import etree

    return etree.XMLParser(
        encoding=encoding, resolve_entities=False, no_network=True, remove_comments=True, remove_blank_text=True
    )


def parse(data: bytes, encoding: str | None = None) -> "Element":
    """The root element. The file's own declaration gives its encoding, unless `encoding` does."""
    from lxml import etree

    try:
        if encoding:
            return etree.fromstring(to_utf8(data, encoding).lstrip(), _parser("utf-8"))
        return etree.fromstring(data.lstrip(), _parser())
    except etree.XMLSyntaxError as error:
        if not data.strip():
            raise ValueError(f"the file is empty. {RESTORE}") from None
        cause = " ".join(error.msg.split())
        if "encoding" in cause.lower():
            raise ValueError(f"{cause}. Name its encoding, as in --encoding gbk") from None
        raise ValueError(f"the XML is cut off or broken ({cause}). {RESTORE}") from None


def _text(element: "Element") -> str:
    if len(element):
        raise ValueError(f"<{element.tag}> holds an entity or another tag")
    return (element.text or "").strip()


def decode_object(element: "Element", index: int, devkit: bool = False) -> Box:
    """One `<object>`, unclipped. The boxes of its `<part>` children do not count."""
    label, values, difficult, crowd = None, None, False, False
    for child in element:
        tag = child.tag
        if tag == "name":
            label = _text(child)
        elif tag == "bndbox":
            values = {corner.tag: corner.text for corner in child}
        elif tag == "difficult":
            difficult = _text(child) in _TRUE
        elif tag == "iscrowd":
            crowd = _text(child) in _TRUE
    if values is None:
        raise ValueError("it has no <bndbox>")
    x0, y0, x1, y1 = finite(map(values.get, CORNERS))
    x0, y0, x1, y1 = bounds(((x0, y0), (x1, y1)))
    return Box(label_of(label), (x0 - devkit, y0 - devkit, x1, y1), index, (), difficult, crowd)


def _fill(draft: Draft) -> None:
    path, tree = draft.annotation or "", draft.tree
    root = parse(read_bytes(path), draft.options.encoding)
    if root.tag != "annotation":
        return draft.pass_over("VOC")
    size: dict[Any, Any] = {}
    for child in root:
        tag = child.tag
        if tag == "object":
            draft.add_shape(draft.shape_count, decode_object, child, draft.shape_count, draft.options.voc_devkit)
        elif tag == "size":
            size = {part.tag: part.text for part in child}
        elif tag == "filename":
            draft.written = (child.text or "").strip()
        elif tag == "objects":
            raise ValueError("its objects are wrapped in <objects>, which VOC does not have. Remove that tag")
    draft.declared = declared_size(size.get("width"), size.get("height"))
    if draft.declared is None:
        draft.note("no-size", "warning", "gives no size: taken from the image.")
    draft.image = tree.find_image(path, [stem(path)], draft.written) or tree.find_image(
        path, [image_stem(draft.written)], draft.written
    )
    draft.split = tree.split_of(path, draft.image)
    return None


def read_file(tree: Tree, options: ReadOptions, path: str) -> Reading:
    return Draft(tree, options, "voc", path).read(_fill)


def read(tree: Tree, options: ReadOptions) -> Contents:
    readings = map_processes(partial(read_file, tree, options), tree.annotations(".xml"), "Reading")
    return Contents(readings, {}, [], partial(_assign_splits, tree, options))


def _assign_splits(tree: Tree, options: ReadOptions, readings: list[Reading], findings: list[Finding]) -> None:
    for base, lists in _split_lists(tree).items():
        listed = _read_lists(lists, options.encoding)
        for reading in readings:
            if (sample := reading.sample) and (sample.origin.annotation or sample.image).startswith(base):
                splits = _listed_splits(sample, listed)
                if splits - {sample.split}:
                    reading.sample = replace(sample, split=settle(splits, sample.name, findings))


def _split_lists(tree: Tree) -> dict[str, list[str]]:
    """The split lists, by the folder that they speak for. `ImageSets/Layout` and the like are other tasks'."""
    lists = defaultdict(list)
    for path in tree.others[".txt"]:
        folder = os.path.dirname(path)
        for name in ("main", "imagesets"):
            if os.path.basename(folder).lower() == name and folder != tree.root:
                folder = os.path.dirname(folder)
        if split_named(stem(path)) or stem(path).lower() == "trainval":
            lists[os.path.join(folder, "")].append(path)
    return lists


def _read_lists(paths: list[str], encoding: str | None) -> dict[str, list[tuple[str, str]]]:
    """The folders and split on each line, by stem. A line has as many of an image's folders as it takes."""
    listed = defaultdict(list)
    for path in paths:
        split = split_named(stem(path)) or "trainval"
        for line in read_lines(path, encoding):
            folder, _, name = line.replace("\\", "/").lower().rpartition("/")
            listed[image_stem(name.removesuffix(".xml"))].append((folder, split))
    return listed


def _listed_splits(sample: Sample, listed: dict[str, list[tuple[str, str]]]) -> set[str]:
    lines = listed.get(stem(sample.origin.annotation or "").lower()) or listed.get(stem(sample.name).lower(), [])
    if len(lines) > 1:
        folder = f"/{sample.name.lower().rpartition('/')[0]}"
        lines = [line for line in lines if line[0] and folder.endswith(f"/{line[0]}")] or lines
    splits = {split for _, split in lines}
    if "trainval" in splits:
        splits = splits - {"trainval"} | (set() if "val" in splits else {"train"})
    # Two splits' folders may each hold an image of this name, and each list then means its own.
    return {sample.split} if sample.split in splits else splits
