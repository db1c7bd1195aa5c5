"""Write Pascal VOC: one XML file an image, and split lists."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nodule_data.converters.text import number
from nodule_data.converters.tree import stem
from nodule_data.converters.voc.reader import CORNERS
from nodule_data.dataset.model import Box, Dataset, Sample

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

# XML cannot hold control characters at all.
_CONTROL = dict.fromkeys((*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF), "\ufffd")
Tags = Iterable[tuple[str, "str | Tags"]]


def _object(box: Box) -> Tags:
    return [
        ("name", box.label.translate(_CONTROL)),
        ("pose", "Unspecified"),
        ("truncated", "0"),
        ("difficult", f"{box.difficult:d}"),
        *[("iscrowd", "1")] * box.crowd,
        ("bndbox", zip(CORNERS, map(number, box.xyxy), strict=True)),
    ]


def _to_text(tag: str, children: Tags, level: int) -> str:
    from lxml import etree

    def fill(parent: "Element", children: Tags) -> None:
        for name, content in children:
            child = etree.SubElement(parent, name)
            if isinstance(content, str):
                child.text = content
            else:
                fill(child, content)

    fill(root := etree.Element(tag), children)
    etree.indent(root, "\t", level=level)
    return "\t" * level + etree.tostring(root, encoding="unicode") + "\n"


def encode_object(box: Box) -> str:
    return _to_text("object", _object(box), level=1)


def encode(sample: Sample) -> bytes:
    folder, _, name = sample.name.translate(_CONTROL).rpartition("/")
    size = [("width", str(sample.width)), ("height", str(sample.height)), ("depth", "3")]
    head: Tags = [("folder", folder), ("filename", name), ("size", size), ("segmented", "0")]
    return _to_text("annotation", [*head, *(("object", _object(box)) for box in sample.boxes)], level=0).encode()


def image_folder(split: str) -> str:
    return "JPEGImages"


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    return f"Annotations/{stem(sample.name)}.xml", encode(sample)


def write_index(dataset: Dataset, folder: Path) -> None:
    lists = folder / "ImageSets" / "Main"
    lists.mkdir(parents=True)
    for split in dataset.splits:
        stems = (stem(sample.name) for sample in dataset.subset(split).samples)
        (lists / f"{split}.txt").write_bytes("".join(f"{name}\n" for name in stems).encode())
