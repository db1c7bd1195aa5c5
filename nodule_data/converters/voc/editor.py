"""Edit Pascal VOC files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape

from msgspec.structs import replace

from nodule_data.converters.edits.changes import ImageChanges, moved_edges, newline_of
from nodule_data.converters.edits.target import Target
from nodule_data.converters.text import number
from nodule_data.converters.voc.reader import CORNERS, decode_object, drawings_of, parse
from nodule_data.converters.voc.writer import encode, encode_object
from nodule_data.dataset.model import XYXY, Box

_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*>""")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


@dataclass
class _Element:
    """Byte offsets, which lxml does not keep."""

    tag: str
    start: int
    inside: int
    closing: int = 0
    end: int = 0
    children: list["_Element"] = field(default_factory=list)

    def child(self, tag: str) -> "_Element | None":
        return next((child for child in reversed(self.children) if child.tag == tag), None)


def edit(target: Target, images: Sequence[ImageChanges]) -> None:
    # Most VOC readers parse coordinates as integers, so a set of whole numbers stays one.
    whole = all(edge % 1 == 0 for sample in target.dataset.samples for box in sample.boxes for edge in box.xyxy)
    devkit, files = target.options.voc_devkit, target.files
    for sample, changes in images:
        path = sample.origin.annotation or target.sidecar_path(sample, ".xml")
        if not sample.origin.annotation:
            files.create(path, encode(sample))
        content = files.content(path)
        declared = _DECLARED.match(content)
        # As on reading, --encoding overrules the declaration of a file that needs it.
        own = (declared[1].decode() if declared else "utf-8") if content.isascii() and b"\0" not in content else None
        text = files.read(path, own or (declared[1].decode() if declared and not files.encoding else None))
        data = text.encode()
        root = _outline(data)
        objects = [child for child in root.children if child.tag == "object"]
        elements = parse(content, files.encoding).findall("object")
        # By box id: the object's place, and the drawing in it. A few tools put several boxes in one object.
        drawn = [(place, drawing) for place, element in enumerate(elements) for drawing in drawings_of(element)]
        splices: list[tuple[int, int, str]] = []
        removed = defaultdict(list)
        for before, after in changes:
            if before:
                place, drawing = drawn[before.id]
                written = decode_object(elements[place], drawing, before.id, devkit)
                alone = len(drawings_of(elements[place])) == 1
                if after and alone and (not written.shapes or after.xyxy == before.xyxy):
                    xyxy = moved_edges(written.xyxy, before.xyxy, _rounded(after.xyxy, before.xyxy, whole))
                    splices += _patch(
                        data, objects[place], replace(before, xyxy=written.xyxy), replace(after, xyxy=xyxy), devkit
                    )
                    continue
                removed[place].append(drawing)  # if it only changed, it comes back as an object of its own
            if after:
                box = replace(after, xyxy=_as_written(_rounded(after.xyxy, None, whole), devkit))
                at = (objects or root.children)[-1].end if root.children else root.inside
                splices.append((at, at, _new_object(box, data, root, newline_of(text))))
        for place, drawings in removed.items():
            tags = [child for child in elements[place] if isinstance(child.tag, str)]
            gone = [objects[place]]
            if len(drawings) < len(drawings_of(elements[place])):
                gone = [span for tag, span in zip(tags, objects[place].children, strict=True) if tag in drawings]
            splices += [(len(data[: span.start].rstrip()), span.end, "") for span in gone]
        if root.inside == root.end and splices:
            splices = [(root.end - 2, root.end, f">{''.join(new for *_, new in splices)}</annotation>")]
        pieces, at = [], 0
        for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
            pieces += [data[at:start], new.encode()]
            at = end
        files.write(path, b"".join([*pieces, data[at:]]).decode(), lambda char: f"&#{ord(char)};")


def _outline(data: bytes) -> _Element:
    offset = len(data) - len(data.lstrip())
    parser = expat.ParserCreate("utf-8")
    open_elements = [_Element("", 0, 0)]

    def past_tag(at: int) -> int:
        return _TAG.match(data, at).end()  # type: ignore[union-attr]

    def start(tag: str, _: object) -> None:
        at = offset + parser.CurrentByteIndex
        open_elements[-1].children.append(element := _Element(tag, at, past_tag(at)))
        open_elements.append(element)

    def end(_: str) -> None:
        element = open_elements.pop()
        empty = data[element.inside - 2 : element.inside] == b"/>"
        element.closing = element.inside if empty else offset + parser.CurrentByteIndex
        element.end = element.inside if empty else past_tag(element.closing)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.DefaultHandler = lambda _: None  # with this handler set, expat expands no entity
    parser.Parse(data[offset:], True)
    return open_elements[0].children[0]


def _rounded(xyxy: XYXY, before: XYXY | None, whole: bool) -> XYXY:
    olds = before or (None,) * 4
    x0, y0, x1, y1 = (v if v == old else float(round(v, 0 if whole else 2)) for v, old in zip(xyxy, olds, strict=True))
    # Rounding must not close a thin box.
    (x0, x1), (y0, y1) = ((a, b) if a < b else (max(a - 1, 0), max(a, 1)) for a, b in ((x0, x1), (y0, y1)))
    return x0, y0, x1, y1


def _as_written(xyxy: XYXY, devkit: bool) -> XYXY:
    return xyxy[0] + devkit, xyxy[1] + devkit, xyxy[2], xyxy[3]


def _patch(data: bytes, element: _Element, old: Box, new: Box, devkit: bool) -> list[tuple[int, int, str]]:
    values = []
    if new.label != old.label:
        values.append((element.child("name"), escape(new.label)))
    if new.difficult != old.difficult:
        values.append((element.child("difficult"), f"{new.difficult:d}"))
    if new.xyxy != old.xyxy and (bndbox := element.child("bndbox")):
        values += zip(map(bndbox.child, CORNERS), map(number, _as_written(new.xyxy, devkit)), strict=True)
    splices = []
    for child, value in values:
        if child is None:
            splices.append((element.inside, element.inside, f"<difficult>{value}</difficult>"))
        elif child.inside == child.end:
            splices.append((child.start, child.end, f"<{child.tag}>{value}</{child.tag}>"))
        else:
            content = data[child.inside : child.closing]
            if child.tag not in CORNERS or not _same_number(content, value):
                start = child.closing - len(content.lstrip())
                splices.append((start, start + len(content.strip()), value))
    return splices


def _same_number(written: bytes, value: str) -> bool:
    try:
        return number(float(written)) == value
    except ValueError:  # a comment or a CDATA section
        return False


def _new_object(box: Box, data: bytes, root: _Element, newline: str) -> str:
    """An object, indented as the root's other children are."""
    before = data[: root.children[-1].start] if root.children else b"\n\t"
    gap = before[len(before.rstrip()) :].decode()
    lines = encode_object(box).splitlines()
    if not (broken := re.search(r"[\r\n]([ \t]*)$", gap)):
        return gap + "".join(line.lstrip("\t") for line in lines)
    return "".join(newline + broken[1] * (len(line) - len(bare := line.lstrip("\t"))) + bare for line in lines)
