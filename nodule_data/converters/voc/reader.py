"""Pascal VOC: one XML file an image. Also roLabelImg's turned boxes, CVAT's rotation and Roboflow's polygons."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from nodule_data.converters.drafts import Contents, Draft, declared_size, finite, label_of, read_each
from nodule_data.converters.text import RESTORE
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.converters.unread_fields import numbers_in
from nodule_data.dataset.geometry import bounds, shape_bounds, turned_rectangle
from nodule_data.dataset.model import XYXY, Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.text import read_bytes, to_utf8

if TYPE_CHECKING:
    from lxml.etree import _Element as Element


CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TRUE = ("1", "true", "True")
_TURNED = ("cx", "cy", "w", "h", "angle")
_DRAWINGS = ("robndbox", "bndbox", "polygon")  # of several kinds in one object, the first counts
# Tags that change no shape, or are read elsewhere.
_FILE_NOTES = frozenset({"folder", "path", "source", "segmented", "owner"})
_OBJECT_NOTES = frozenset({"pose", "truncated", "occluded", "type", "actions", "id", "bndbox", "robndbox"})
_SCORES = ("score", "confidence")
Unread = Callable[[str, str], None]
Order = Callable[[XYXY], XYXY]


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


def _all_text(element: "Element") -> str:
    return " ".join([*map(str, element.attrib.values()), *map(str, element.itertext())])


def drawings_of(element: "Element") -> list["Element | None"]:
    """The children of an `<object>` that each draw one defect. `[None]` if it has none."""
    found = list(element.iterchildren(_DRAWINGS))
    if len(found) < 2:
        return [*found] or [None]
    best = min((child.tag for child in found), key=_DRAWINGS.index)
    return [child for child in found if child.tag == best]


def decode_object(
    element: "Element",
    drawing: "Element | None",
    index: int,
    devkit: bool = False,
    unread: Unread = lambda *_: None,
    ordered: Order = lambda xyxy: bounds((xyxy[:2], xyxy[2:])),
) -> Box:
    """One of an `<object>`'s drawings, unclipped."""
    label, difficult, crowd, degrees, polygons = None, False, False, 0.0, []
    score = None
    for child in element:
        tag = child.tag
        if tag in _OBJECT_NOTES:
            continue
        if tag == "name":
            label = _text(child)
        elif tag == "difficult":
            difficult = _text(child) in _TRUE
        elif tag == "iscrowd":
            crowd = _text(child) in _TRUE
        elif tag == "polygon":
            polygons.append(child)
        elif tag == "attributes":
            degrees = _rotation(child, unread)
        elif tag in _SCORES and (numbers := numbers_in(_all_text(child))):
            score = numbers[0]
        elif isinstance(tag, str):
            unread(tag, _all_text(child))
    if drawing is None:
        raise ValueError("it has no <bndbox>")
    xyxy, shapes = _decode_drawing(drawing, devkit, degrees, unread, ordered)
    if polygons and not shapes:
        if len(polygons) == 1 == len(drawings_of(element)):
            shapes = (_polygon(polygons[0]),)
        else:
            unread("polygon", _all_text(polygons[0]))
    return Box(label_of(label), xyxy, index, shapes, difficult, crowd, score)


def _decode_drawing(
    drawing: "Element", devkit: bool, degrees: float, unread: Unread, ordered: Order
) -> tuple[XYXY, tuple[Shape, ...]]:
    if drawing.tag == "polygon":
        shape = _polygon(drawing)
    elif drawing.tag == "robndbox":
        x, y, width, height, radians = _numbers(drawing, _TURNED, unread)
        shape = turned_rectangle((x - width / 2, y - height / 2, x + width / 2, y + height / 2), radians)
    else:
        x0, y0, x1, y1 = _numbers(drawing, CORNERS, unread)
        x0, y0, x1, y1 = ordered((x0, y0, x1, y1))
        if not degrees % 360:
            return (x0 - devkit, y0 - devkit, x1, y1), ()
        shape = turned_rectangle((x0 - devkit, y0 - devkit, x1, y1), math.radians(degrees))
    return shape_bounds(shape), (shape,)


def _numbers(element: "Element", tags: tuple[str, ...], unread: Unread) -> list[float]:
    values = {child.tag: child.text for child in element}
    if len(element) > len(tags):
        if len(values) < len(element):
            raise ValueError(f"its <{element.tag}> gives a coordinate twice")
        for tag in sorted(map(str, values.keys() - tags)):
            unread(tag, values.get(tag) or "")
    return finite(map(values.get, tags))


def _polygon(element: "Element") -> Shape:
    """From `<x1>`, `<y1>`, `<x2>` and so on, or from points that each hold `<x>` and `<y>`."""
    xs, ys = (finite(e.text for e in element.iter() if str(e.tag).rstrip("0123456789") == axis) for axis in "xy")
    if not xs or len(xs) != len(ys):
        raise ValueError("its <polygon> is not a list of points")
    return Shape("polygon", tuple(zip(xs, ys, strict=True)))


def _rotation(attributes: "Element", unread: Unread) -> float:
    """CVAT writes a turned box upright, with its angle in degrees among the attributes."""
    degrees = 0.0
    for attribute in attributes:
        name, value = attribute.findtext("name") or str(attribute.tag), attribute.findtext("value") or attribute.text
        if name == "rotation":
            (degrees,) = finite([value or 0])
        else:
            unread(name, value or "")
    return degrees


def _fill(draft: Draft) -> None:
    path, tree, devkit = draft.annotation or "", draft.tree, draft.options.voc_devkit
    root = parse(read_bytes(path), draft.options.encoding)
    if root.tag != "annotation":
        return draft.pass_over()
    size: dict[Any, Any] = {}
    for child in root:
        tag = child.tag
        if tag == "object":
            for drawing in drawings_of(child):
                index = draft.shape_count
                draft.add_shape(index, decode_object, child, drawing, index, devkit, draft.unread, draft.ordered)
        elif tag == "size":
            size = {part.tag: part.text for part in child}
        elif tag == "filename":
            draft.written = (child.text or "").strip()
        elif tag not in _FILE_NOTES and isinstance(tag, str):
            if child.find(".//bndbox") is not None:
                raise ValueError(f"it has boxes inside <{tag}>, which VOC does not have. Each belongs in an <object>")
            draft.unread(tag, _all_text(child))
    draft.declared = declared_size(size.get("width"), size.get("height"))
    if draft.declared is None:
        draft.note("no-size", "warning", "gives no size: taken from the image.")
    draft.image = tree.find_image(path, [stem(path)], draft.written) or tree.find_image(
        path, [image_stem(draft.written)], draft.written
    )
    draft.split = tree.split_of(path, draft.image)
    return None


def read(tree: Tree, options: ReadOptions) -> Contents:
    return read_each(tree, options, "voc", ".xml", _fill)
