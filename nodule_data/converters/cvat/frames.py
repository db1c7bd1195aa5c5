"""The images of a CVAT file, each with its drawings: those under an `<image>`, and those of tracks."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

from nodule_data.converters.cvat.shapes import Drawing
from nodule_data.converters.tree import Tree, stem

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_FRAME = re.compile(r"(?i)frame_(\d+)")


class Frame(Struct, gc=False):
    keys: dict[str, str]
    drawings: list[Drawing]
    between_key_frames: bool = False  # a track passes through it, but the file does not say where


def _keys(element: "Element") -> dict[str, str]:
    return dict(element.items())


def _drawing(element: "Element") -> Drawing:
    if not len(element):
        return Drawing(str(element.tag), _keys(element))
    attributes = (
        (child.get("name") or str(child.tag), " ".join([*map(str, child.values()[1:]), child.text or ""]).strip())
        for child in element
    )
    return Drawing(str(element.tag), _keys(element), tuple(attributes))


def _whole(text: str | None, what: str) -> int:
    if not (text or "").strip().isdecimal():
        raise ValueError(f"{what} is {text!r:.40}, not a frame number. Export it again")
    return int(text or "")


def frames_of(root: "Element", tree: Tree, path: str) -> list[Frame]:
    frames = [Frame(_keys(image), list(map(_drawing, image))) for image in root.iterchildren("image")]
    # Each subset of a project numbers its frames by itself.
    numbered = {(frame.keys.get("subset"), frame.keys.get("id")): frame for frame in frames}

    def frame_at(subset: str | None, number: int) -> Frame:
        if (subset, str(number)) not in numbered:
            keys = {"name": f"frame_{number:06d}", "subset": subset or ""}
            frames.append(numbered.setdefault((subset, str(number)), Frame(keys, [])))
        return numbered[subset, str(number)]

    gaps: dict[str | None, list[tuple[int, int]]] = defaultdict(list)
    for track in root.iterchildren("track"):
        subset = track.get("subset")
        steps = [
            (_whole(shape.get("frame"), "a track's frame"), _drawing(shape)) for shape in track.iterfind("*[@frame]")
        ]
        if len(steps) < len(track) - len(track.findall("attribute")):
            raise ValueError("a shape of a track has no frame. Export it again")
        steps.sort(key=lambda step: step[0])
        for number, drawing in steps:
            drawing.keys.setdefault("label", track.get("label") or "")
            frame = frame_at(subset, number)
            if drawing.keys.get("outside") != "1":
                frame.drawings.append(drawing)
        gaps[subset] += [
            (a, b) for (a, shown), (b, _) in pairwise(steps) if b > a + 1 and shown.keys.get("outside") != "1"
        ]
    if root.find("image") is None:
        for number in _task_frames(root, tree, path):
            frame_at(None, number)
    for (subset, id), frame in numbered.items():
        if gaps[subset] and id and id.isdecimal():
            frame.between_key_frames = any(start < int(id) < end for start, end in gaps[subset])
    return frames


def _task_frames(root: "Element", tree: Tree, path: str) -> Iterator[int]:
    """A video's file lists no empty frames. They are those beside it that lie within its task or job."""
    for part in root.iterfind("meta/*[stop_frame]"):
        first, last = (_whole(part.findtext(tag, "0"), f"<{tag}>") for tag in ("start_frame", "stop_frame"))
        for image in tree.images:
            named = _FRAME.fullmatch(stem(image))
            if named and first <= int(named[1]) <= last and image.startswith(os.path.dirname(path) + os.sep):
                yield int(named[1])
