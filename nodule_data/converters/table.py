"""The formats. A new one is a module and a row here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nodule_data.converters import coco, labelme, voc, yolo
from nodule_data.converters.drafts import Contents
from nodule_data.converters.tree import Tree
from nodule_data.dataset.findings import NoduleError
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions


class Format(NamedTuple):
    extension: str
    signature: str  # a pattern that its annotation files hold
    read: Callable[[Tree, ReadOptions], Contents]
    image_folder: Callable[[str], str]  # from a split's name
    sidecar: Callable[[Sample, dict[str, int]], tuple[str, bytes]] | None  # an image's own file: path and content
    write_index: Callable[[Dataset, Path], None]


# In order of precedence: what people draw in comes before what they export to.
FORMATS = {
    "labelme": Format(
        ".json", r'"shapes"\s*:', labelme.read, labelme.image_folder, labelme.sidecar, labelme.write_index
    ),
    "voc": Format(".xml", r"<annotation[\s>]", voc.read, voc.image_folder, voc.sidecar, voc.write_index),
    "coco": Format(".json", r'"(images|annotations)"\s*:\s*\[', coco.read, coco.image_folder, None, coco.write_index),
    "yolo": Format(".txt", rf"\A{yolo.ROW.pattern}", yolo.read, yolo.image_folder, yolo.sidecar, yolo.write_index),
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise NoduleError(f"Unknown format {name!r}. The formats are: {', '.join(FORMATS)}.")
    return FORMATS[name]
