"""Write masks: a grey PNG an image, in which a pixel's value is its class, from 1."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodule_data.converters.masks.legend import BACKGROUND
from nodule_data.converters.tree import stem
from nodule_data.dataset.geometry import area, box_iou, shape_bounds
from nodule_data.dataset.model import Box, Dataset, Sample
from nodule_data.system.findings import Finding

if TYPE_CHECKING:
    import numpy as np


def image_folder(split: str) -> str:
    return f"images/{split}"


def _paint(sample: Sample, classes: Sequence[str]) -> "np.ndarray":
    """Large defects first, so that they hide no small ones."""
    import numpy as np

    from nodule_data.dataset.rasters import filled

    canvas = np.zeros((sample.height, sample.width), np.uint8 if len(classes) < 255 else np.uint16)
    for box in sorted((box for box in sample.boxes if not box.crowd), key=lambda box: -area(box.xyxy)):
        window, inside = filled(box, sample.width, sample.height)
        canvas[window][inside] = classes.index(box.label) + 1
    return canvas


def redraw(classes: Sequence[str], sample: Sample) -> tuple[Sample, list[Finding]]:
    """The sample with one box for each region of its mask, as it will be read again."""
    from nodule_data.converters.masks.pixels import regions

    drawn, boxes, findings = [box for box in sample.boxes if not box.crowd], [], []
    if not drawn:
        return sample, []
    canvas = _paint(sample, classes)
    for value, label in enumerate(classes, 1):
        own = [box for box in drawn if box.label == label]
        by_place = {box.xyxy: box for box in own}
        for shape in regions(canvas == value) if own else ():
            xyxy = shape_bounds(shape)
            source = by_place.get(xyxy) or max(own, key=lambda box: box_iou(box.xyxy, xyxy))
            boxes.append(Box(label, xyxy, source.id, (shape,)))
    if len(boxes) != len(drawn) or {box.id for box in boxes} != {box.id for box in drawn}:
        message = f"its {len(drawn)} defects are {len(boxes)} regions in the mask: some touch, overlap or have parts."
        findings.append(Finding("regions-differ", "warning", sample.name, message))
    if plain := sum(not box.shapes for box in drawn):
        findings.append(Finding("no-outline", "warning", sample.name, f"{plain} boxes have no outline: filled whole."))
    return replace(sample, boxes=(*boxes, *(box for box in sample.boxes if box.crowd))), findings


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    from nodule_data.dataset.pixels import encode_image

    return f"masks/{sample.split}/{stem(sample.name)}.png", encode_image(_paint(sample, list(class_ids)), ".png")


def write_index(dataset: Dataset, folder: Path) -> None:
    (folder / "classes.txt").write_bytes("".join(f"{name}\n" for name in (BACKGROUND, *dataset.classes)).encode())
