"""What a table's columns hold, told by the names in its header."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Layout = Literal["corners", "size", "centre"]  # two corners; the top left corner and a size; the centre and a size

# Names are compared in lower case, with letters and digits only. Of several for one thing, the first is used.
_IMAGE = "filepath imagepath imgpath path filename imagename imgname imagefile file image img imageid imgid name id"
_LABEL = "classname labelname categoryname class label category defect defecttype name type classid categoryid labelid"
_CORNERS = (
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "x0 y0 x1 y1",
    "x1 y1 x2 y2",
    "xtl ytl xbr ybr",
    "left top right bottom",
)
_CENTRES = ("xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey", "cx cy", "xc yc")
_TOP_LEFTS = ("xmin ymin", "left top", "x0 y0", "x1 y1", "x y")
_SIZES = ("w h", "width height")
_BOXES: dict[Layout, Sequence[str]] = {
    "corners": _CORNERS,
    "centre": [f"{centre} {size}" for size in _SIZES for centre in _CENTRES],
    "size": [f"{corner} {size}" for size in _SIZES for corner in _TOP_LEFTS],
}
_LISTS: dict[str, Layout | None] = {"xyxy": "corners", "xywh": "size", "cxcywh": "centre", "": None}
_OF_A_BOX = re.compile(r"^(bbox|boundingbox|box)")
_MORE_CORNERS = ("x2 y2 x3 y3", "x3 y3 x4 y4")


class Columns(NamedTuple):
    """Positions in a row."""

    image: int
    box: tuple[int, ...]  # one, if it holds a list of four numbers
    layout: Layout | None  # None: the header does not say
    label: int | None
    width: int | None  # of the image
    height: int | None
    split: int | None
    score: int | None
    difficult: int | None
    folder: int | None  # of the image

    @property
    def used(self) -> set[int | None]:
        return {self.image, *self.box, *self[3:]}


def plain(name: str) -> str:
    """Without a unit in brackets, too."""
    return re.sub(r"[(\[].*|[\W_]", "", name.lower())


def _box_columns(names: list[str]) -> tuple[tuple[int, ...], Layout | None] | None:
    # `bbox_width` comes before `width`, which may be the image's.
    place = {name: i for i, name in enumerate(names)}
    place |= {_OF_A_BOX.sub("", name): i for i, name in enumerate(names) if _OF_A_BOX.match(name)}
    if any(all(name in place for name in group.split()) for group in _MORE_CORNERS):
        return None
    lists = [
        ((place[name],), layout) for name, layout in _LISTS.items() if name in place and (name or names[place[name]])
    ]
    for layout, groups in _BOXES.items():
        for group in map(str.split, groups):
            if all(name in place for name in group):
                return tuple(place[name] for name in group), layout
    return lists[0] if lists else None


def find_columns(header: Sequence[str]) -> Columns | None:
    """None if the row is not the header of a table of boxes."""
    names = list(map(plain, header))
    if not (found := _box_columns(names)):
        return None
    free = {name: i for i, name in enumerate(names) if i not in found[0]}

    def take(*wanted: str) -> int | None:
        return next((free.pop(name) for name in wanted if name in free), None)

    image = take(*_IMAGE.split())
    if image is None:
        return None
    return Columns(
        image,
        *found,
        take(*_LABEL.split()),
        take("imagewidth", "imgwidth", "width"),
        take("imageheight", "imgheight", "height"),
        take("split", "subset", "set"),
        take("score", "confidence", "conf"),
        take("difficult"),
        take("folder", "subfolder", "foldername", "imagefolder", "directory", "dir", "imagedir"),
    )
