"""Write YOLO's polygon rows. Every row is a polygon: Ultralytics misreads a box among them."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from nodule_data.converters.yolo import writer as boxes
from nodule_data.converters.yolo.rows import shares
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import Box, Dataset, Sample, Shape
from nodule_data.system.findings import Finding


def redraw(_: Sequence[str], sample: Sample) -> tuple[Sample, list[Finding]]:
    """The sample with one polygon for each defect."""
    from nodule_data.converters.outlines import one_polygon

    def as_polygon(box: Box) -> Box:
        ring = one_polygon(box, sample.width, sample.height)
        return replace(box, xyxy=bounds(ring), shapes=(Shape("polygon", ring),))

    findings = []
    if plain := sum(not box.shapes and not box.crowd for box in sample.boxes):
        message = f"{plain} boxes have no outline: written as polygons of four corners."
        findings.append(Finding("no-outline", "warning", sample.name, message))
    return replace(sample, boxes=tuple(box if box.crowd else as_polygon(box) for box in sample.boxes)), findings


def sidecar(sample: Sample, class_ids: dict[str, int]) -> tuple[str, bytes]:
    rows = (
        f"{class_ids[box.label]} {' '.join(shares(box.shapes[0].points, sample.width, sample.height))}\n"
        for box in sample.boxes
    )
    return boxes.label_file(sample), "".join(rows).encode()


def write_index(dataset: Dataset, folder: Path) -> None:
    """The task tells a reader that rows of equal length are polygons, and not boxes with key points."""
    boxes.write_index(dataset, folder)
    with open(folder / "data.yaml", "ab") as file:
        file.write(b"task: segment\n")
