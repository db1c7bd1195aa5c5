"""A COCO file as typed records, and the fields in it that these have no place for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.text import read_bytes, to_utf8

Id = int | str
WRITTEN_BY_US = "Written by nodule-data"
_MAX_EXAMPLES = 50  # of one unknown field's values


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id | None = None
    bbox: Any = None
    segmentation: Any = None
    iscrowd: float | bool | None = 0
    ignore: int | bool | None = 0
    difficult: int | bool | None = 0
    score: float | None = None
    attributes: Any = None  # CVAT's and Datumaro's
    bbox_mode: Any = None  # Detectron2's
    area: Any = None


class Image(Struct, gc=False):
    id: Id
    file_name: str
    width: Any = None
    height: Any = None


class Category(Struct):
    id: Id
    name: str | int
    supercategory: Any = None


class Document(Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] | None = None
    info: Any = None

    @property
    def is_ours(self) -> bool:
        return isinstance(self.info, dict) and self.info.get("description") == WRITTEN_BY_US


# The fields that are read, and those that change no shape.
_KNOWN = {
    "annotations": {*Annotation.__struct_fields__, "id"},
    "images": {*Image.__struct_fields__, "license", "date_captured", "coco_url", "flickr_url", "url", "depth"},
}
_KNOWN_PARTS = {*Document.__struct_fields__, "licenses", "type"}


class Loaded(NamedTuple):
    document: Document
    unknown: list[tuple[str, str]]  # examples of its unknown fields, with their values as text
    raw_images: list[Raw]

    def unknown_of_image(self, place: int) -> list[tuple[str, str]]:
        fields = msgspec.json.decode(self.raw_images[place], type=dict[str, Raw])
        return [(name, bytes(value).decode()) for name, value in fields.items() if name not in _KNOWN["images"]]


def load(path: str, tree: Tree, encoding: str | None) -> Loaded | None:
    """None for other JSON.

    A broken COCO file stops even `--skip-bad`: nothing tells which images it labelled.
    """
    data = b""
    try:
        data = read_bytes(path)
        data = to_utf8(data, encoding)
        try:
            parts: dict[str, Raw] = decode_json(data, dict[str, Raw])
        except msgspec.ValidationError:
            return None
        if "images" not in parts or "categories" not in parts:
            return None
        document: Document = decode_json(data, Document)
        _check_categories(document.categories)
        unknown = _examples(chain(_unknown_fields(parts), _unknown_attributes(document)))
        return Loaded(document, unknown, msgspec.json.decode(parts["images"], type=list[Raw]))
    except ValueError as error:
        if data.strip() and not re.search(rb'"(images|annotations|categories|info)"', data):
            return None
        finding = Finding("bad-annotation", "error", tree.name(path), f"{error}.")
        raise NoduleError(f"{tree.root}: a COCO file cannot be read.", [finding]) from None


def _check_categories(categories: list[Category]) -> None:
    names: dict[str, str | int] = {}
    for category in categories:
        if (first := names.setdefault(str(category.id), category.name)) != category.name:
            raise ValueError(
                f"the categories {first!r:.60} and {category.name!r:.60} share the id {category.id}. Give each its own"
            )


def _unknown_fields(parts: dict[str, Raw]) -> Iterator[tuple[str, bytes]]:
    for name in sorted(parts.keys() - _KNOWN_PARTS):
        yield name, bytes(parts[name])
    decode = msgspec.json.Decoder(dict[str, Raw]).decode
    for part in sorted(_KNOWN.keys() & parts.keys()):
        for fields in map(decode, msgspec.json.decode(parts[part], type=list[Raw] | None) or ()):
            if not fields.keys() <= _KNOWN[part]:
                yield from ((name, bytes(fields[name])) for name in fields.keys() - _KNOWN[part])


def _unknown_attributes(document: Document) -> Iterator[tuple[str, bytes]]:
    for record in document.annotations or ():
        if isinstance(record.attributes, dict):
            yield from ((k, msgspec.json.encode(v)) for k, v in record.attributes.items() if v and k != "rotation")


def _examples(fields: Iterable[tuple[str, bytes]]) -> list[tuple[str, str]]:
    values: dict[str, set[bytes]] = defaultdict(set)
    for name, value in fields:
        if len(values[name]) < _MAX_EXAMPLES:
            values[name].add(value)
    return [(name, value.decode()) for name in sorted(values) for value in sorted(values[name])]
