"""Write COCO: one JSON file a split."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from nodule_data.converters.coco.document import WRITTEN_BY_US, Id
from nodule_data.dataset.geometry import circle_outline, polygon_area, rectangle_ring, shape_bounds
from nodule_data.dataset.model import IGNORED, Box, Dataset, Point, Sample, Shape

_BATCH = 1000


def _rounded(ring: Iterable[Point]) -> tuple[Point, ...]:
    return tuple((round(x, 4), round(y, 4)) for x, y in ring)


def _rings(shape: Shape, sample: Sample) -> list[tuple[Point, ...]]:
    if shape.kind == "circle":
        return [_rounded(circle_outline(shape))]
    if shape.kind in ("polygon", "oriented_rectangle") and len(shape.points) > 2:
        return [shape.points]
    if shape.kind in ("line", "linestrip"):
        from nodule_data.dataset.rasters import shape_rings

        return list(map(_rounded, shape_rings(shape, sample.width, sample.height)))
    return [rectangle_ring(shape_bounds(shape))]


def encode_shapes(box: Box, sample: Sample) -> tuple[Any, float]:
    """A label's `segmentation`, and the area of that."""
    if not box.shapes or (len(box.shapes) == 1 and box.shapes[0].kind == "rectangle"):
        return [], 0.0
    rings = [ring for shape in box.shapes if not shape.mask for ring in _rings(shape, sample)]
    polygons = [[v for point in ring for v in point] for ring in rings]
    if masks := [shape for shape in box.shapes if shape.mask]:
        from nodule_data.dataset.masks import to_rle

        return to_rle(masks, polygons, sample.width, sample.height)
    return polygons, sum(map(polygon_area, rings))


def encode_annotation(box: Box, sample: Sample, id: int, image_id: Id, category_id: Id) -> dict[str, Any]:
    x0, y0, x1, y1 = box.xyxy
    segmentation, covered = encode_shapes(box, sample)
    record = {
        "id": id,
        "image_id": image_id,
        "category_id": category_id,
        "bbox": (x0, y0, x1 - x0, y1 - y0),
        "area": covered or (x1 - x0) * (y1 - y0),
        "iscrowd": int(box.crowd),
        "segmentation": segmentation,
    }
    if box.label == IGNORED:
        record["ignore"] = 1
    if box.difficult:
        record["difficult"] = 1
    if box.score is not None:
        record["score"] = box.score
    return record


def image_folder(split: str) -> str:
    return f"images/{split}"


def write_index(dataset: Dataset, folder: Path) -> None:
    """Images are numbered through all splits, from 1, and so are annotations; categories are in class order."""
    (folder / "annotations").mkdir()
    class_ids = {name: i for i, name in enumerate(dataset.classes, 1)}
    ids = class_ids | {IGNORED: 1}  # COCO has no region without a category
    numbered = defaultdict(list)
    for image_id, sample in enumerate(dataset.samples, 1):
        numbered[sample.split].append((image_id, sample))
    next_id = 1
    for split, samples in numbered.items():
        head = {
            "info": {"description": WRITTEN_BY_US},
            "licenses": [],
            "categories": [{"id": i, "name": name, "supercategory": ""} for name, i in class_ids.items()],
        }
        with open(folder / "annotations" / f"instances_{split}.json", "wb") as file:
            # json escapes names to ASCII, since pycocotools opens files in the system's encoding. The annotations
            # hold no names. Both lists are streamed.
            file.write(json.dumps(head)[:-1].encode() + b', "images": [')
            for start in range(0, len(samples), _BATCH):
                images = [
                    {"id": i, "file_name": s.name.rpartition("/")[2], "width": s.width, "height": s.height}
                    for i, s in samples[start : start + _BATCH]
                ]
                file.write((b", " if start else b"") + json.dumps(images)[1:-1].encode())
            file.write(b'], "annotations": [')
            separator = b"\n"
            for image_id, sample in samples:
                if sample.boxes:
                    boxes = enumerate(sample.boxes, next_id)
                    records = [encode_annotation(box, sample, i, image_id, ids[box.label]) for i, box in boxes]
                    file.write(separator + msgspec.json.encode(records)[1:-1])
                    next_id, separator = next_id + len(records), b",\n"
            file.write(b"\n]}\n")
