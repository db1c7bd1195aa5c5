"""Predictions as a frame (one row a box), and as COCO results on disk."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from nodule_data.converters.predictions.arrays import Boxes, scored_boxes
from nodule_data.converters.predictions.names import category_names, unknown_images
from nodule_data.converters.predictions.results import Result, check_values, read_results
from nodule_data.dataset.model import Dataset
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, write_file

if TYPE_CHECKING:
    import pandas as pd

CORNERS = ["x0", "y0", "x1", "y1"]
COLUMNS = ("image", "label", *CORNERS, "score")


def to_frame(boxes: Boxes, images: Sequence[str], classes: Sequence[str]) -> "pd.DataFrame":
    import pandas as pd

    names = pd.array(list(images), "str")[boxes.image], pd.array(list(classes), "str")[boxes.label]
    return pd.DataFrame(dict(zip(COLUMNS, (*names, *boxes.xyxy.T, boxes.score), strict=True)))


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
    return boxes, classes


def predictions_frame(
    images: Sequence[str], classes: Sequence[str], per_image: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]
) -> "pd.DataFrame":
    """A frame from each image's corners, scores and class positions."""
    parts = [np.column_stack([np.reshape(xyxy, (-1, 4)), scores, labels]) for xyxy, scores, labels in per_image]
    rows = np.concatenate([np.empty((0, 6)), *parts])
    image = np.repeat(np.arange(len(images)), list(map(len, parts)))
    return to_frame(scored_boxes(image, rows[:, 5], rows[:, :5]), images, classes)


def read_predictions(path: StrPath, dataset: Dataset, split: str | None = None) -> "pd.DataFrame":
    """COCO results, or a folder of scored YOLO text files. `split` settles names and ids that repeat across splits."""
    boxes, classes = read_results(path, dataset, split)
    return to_frame(boxes, [sample.name for sample in dataset.samples], classes)


def write_predictions(frame: "pd.DataFrame", dataset: Dataset, path: StrPath) -> None:
    """COCO results that also name each row's file and class."""
    boxes, classes = from_frame(frame, dataset)
    category_ids = {label: number for number, label in category_names(dataset).items()}
    for label in classes:
        category_ids.setdefault(label, max(category_ids.values(), default=0) + 1)
    images = [(s.name, number if s.coco_id is None else s.coco_id) for number, s in enumerate(dataset.samples, 1)]
    columns = boxes.image, boxes.label, boxes.xywh.round(3), boxes.score.round(6)
    rows = [
        Result(bbox, score, images[image][1], category_ids[classes[label]], images[image][0], classes[label])
        for image, label, bbox, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    write_file(path, msgspec.json.encode(rows))
