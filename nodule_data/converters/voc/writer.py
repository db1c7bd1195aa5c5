"""Write Pascal VOC: one XML file an image, and split lists."""

from pathlib import Path
from typing import TYPE_CHECKING

from nodule_data.converters.text import number
from nodule_data.converters.tree import stem
from nodule_data.converters.voc.reader import CORNERS
from nodule_data.dataset.model import Box, Dataset, Sample

if TYPE_CHECKING:
    pass

# XML cannot hold control characters at all, and reads a bare carriage return as a line feed.
_CONTROL = dict.fromkeys((*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF), "\ufffd")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}) | _CONTROL


def encode_object(box: Box) -> str:
    corners = "".join(f"\t\t\t<{tag}>{number(value)}</{tag}>\n" for tag, value in zip(CORNERS, box.xyxy, strict=True))
    crowd = "\t\t<iscrowd>1</iscrowd>\n" if box.crowd else ""
    return (
        f"\t<object>\n\t\t<name>{box.label.translate(_ESCAPES)}</name>\n\t\t<pose>Unspecified</pose>\n"
        f"\t\t<truncated>0</truncated>\n\t\t<difficult>{box.difficult:d}</difficult>\n{crowd}"
        f"\t\t<bndbox>\n{corners}\t\t</bndbox>\n\t</object>\n"
    )


def encode(sample: Sample) -> bytes:
    folder, _, name = sample.name.translate(_ESCAPES).rpartition("/")
    return (
        f"<annotation>\n\t<folder>{folder}</folder>\n\t<filename>{name}</filename>\n"
        f"\t<size>\n\t\t<width>{sample.width}</width>\n\t\t<height>{sample.height}</height>\n"
        f"\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n"
        f"{''.join(map(encode_object, sample.boxes))}</annotation>\n"
    ).encode()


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
