"""Predictions as a frame (one row a box), and as COCO results on disk."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from nodule_data.converters.predictions.arrays import Boxes, scored_boxes
from nodule_data.converters.predictions.names import category_names, unknown_images
from nodule_data.converters.predictions.results import check_values, read_results, with_checked_segmentations
from nodule_data.converters.predictions.segmentations import Segmentation, encode_segmentation, from_outline, to_outline
from nodule_data.dataset.model import XYXY, Dataset
from nodule_data.dataset.outlines import defect_areas, defect_lengths
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, write_file

if TYPE_CHECKING:
    import pandas as pd

CORNERS = ["x0", "y0", "x1", "y1"]
COLUMNS = ("image", "label", *CORNERS, "score")
SEGMENTATION = "segmentation"  # a further column, only of predictions that have outlines


class _Row(msgspec.Struct, gc=False, omit_defaults=True):
    """One row of COCO results, as it is written."""

    bbox: XYXY  # x, y, width, height
    score: float
    image_id: int | str
    category_id: int
    file_name: str
    category_name: str
    length: float
    area: float
    segmentation: Any = None


def to_frame(boxes: Boxes, images: Sequence[str], classes: Sequence[str]) -> "pd.DataFrame":
    import pandas as pd

    names = pd.array(list(images), "str")[boxes.image], pd.array(list(classes), "str")[boxes.label]
    columns = dict(zip(COLUMNS, (*names, *boxes.xyxy.T, boxes.score), strict=True))
    return pd.DataFrame(columns if boxes.segmentation is None else columns | {SEGMENTATION: boxes.segmentation})


def from_frame(frame: "pd.DataFrame", dataset: Dataset) -> tuple[Boxes, tuple[str, ...]]:
    """A frame's boxes, and the dataset's classes followed by those that only the frame has."""
    import pandas as pd

    if missing := [column for column in COLUMNS if column not in frame]:
        raise NoduleError(f"The predictions lack the columns {', '.join(missing)}. They need: {', '.join(COLUMNS)}.")
    image = pd.Index([sample.name for sample in dataset.samples]).get_indexer(frame["image"])
    if (image < 0).any():
        raise unknown_images("The predictions", frame["image"][image < 0].unique().tolist(), dataset)
    labels = frame["label"].astype(str)
    classes = tuple(dict.fromkeys((*dataset.classes, *sorted(labels.unique()))))
    boxes = scored_boxes(image, pd.Index(classes).get_indexer(labels), frame[[*CORNERS, "score"]].to_numpy(float))
    check_values(boxes, dataset, "The predictions")
    if SEGMENTATION in frame:
        boxes = with_checked_segmentations(boxes, frame[SEGMENTATION].tolist(), dataset, "The predictions")
    return boxes, classes


def predictions_frame(
    images: Sequence[str], classes: Sequence[str], per_image: Iterable[Iterable[np.ndarray]]
) -> "pd.DataFrame":
    """A frame from each image's corners, scores and class positions. `Detections` also give their outlines."""
    parts = []
    segmentations: list[Segmentation | None] = []
    for found in per_image:
        xyxy, scores, labels = found
        parts.append(np.column_stack([np.reshape(xyxy, (-1, 4)), scores, labels]))
        outlines = getattr(found, "outlines", None) or [()] * len(parts[-1])
        segmentations += [from_outline(outline) or None for outline in outlines]
    rows = np.concatenate([np.empty((0, 6)), *parts])
    image = np.repeat(np.arange(len(images)), list(map(len, parts)))
    return to_frame(scored_boxes(image, rows[:, 5], rows[:, :5]).with_segmentations(segmentations), images, classes)


def read_predictions(path: StrPath, dataset: Dataset, split: str | None = None) -> "pd.DataFrame":
    """COCO results, or a folder of scored YOLO text files. `split` settles names and ids that repeat across splits."""
    boxes, classes = read_results(path, dataset, split)
    return to_frame(boxes, [sample.name for sample in dataset.samples], classes)


def write_predictions(frame: "pd.DataFrame", dataset: Dataset, path: StrPath) -> None:
    """COCO results that also name each row's file and class, and give its length and area in pixels."""
    boxes, classes = from_frame(frame, dataset)
    category_ids = {label: number for number, label in category_names(dataset).items()}
    for label in classes:
        category_ids.setdefault(label, max(category_ids.values(), default=0) + 1)
    images = [(s.name, number if s.coco_id is None else s.coco_id) for number, s in enumerate(dataset.samples, 1)]
    outlines = None if boxes.segmentation is None else list(map(to_outline, boxes.segmentation))
    measures = (measure(boxes.xyxy, outlines).round(2) for measure in (defect_lengths, defect_areas))
    columns = boxes.image, boxes.label, boxes.xywh.round(3), boxes.score.round(6), *measures, boxes.segmentations
    rows = []
    for image, label, bbox, score, length, area, shape in zip(*(column.tolist() for column in columns), strict=True):
        (file, image_id), name = images[image], classes[label]
        segmentation = shape and encode_segmentation(shape)
        rows.append(_Row(bbox, score, image_id, category_ids[name], file, name, length, area, segmentation))
    write_file(path, msgspec.json.encode(rows))
