"""Reading any detector's output: COCO results, or a folder of scored YOLO text files."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from nodule_data.converters.class_names import spellings
from nodule_data.converters.predictions.arrays import Boxes, scored_boxes
from nodule_data.converters.predictions.names import ImageFinder, category_names, listed
from nodule_data.dataset.model import XYXY, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.progress import track
from nodule_data.system.text import read_bytes, to_utf8

T = TypeVar("T")
log = logging.getLogger(__name__)

_MAX_COORDINATE = 1e9


class Result(msgspec.Struct, gc=False):
    """One row of COCO results."""

    bbox: XYXY  # x, y, width, height
    score: float
    image_id: int | str | None = None
    category_id: int | None = None
    file_name: str | None = None
    category_name: str | None = None


def check_values(boxes: Boxes, dataset: Dataset, source: object) -> None:
    sound = (np.abs(boxes.xyxy) < _MAX_COORDINATE).all(1) & (boxes.wh >= 0).all(1)
    problems = {
        "have a negative size or a coordinate that is not a number": ~sound,
        "have a score outside 0 to 1": ~((boxes.score >= 0) & (boxes.score <= 1)),
    }
    for problem, bad in problems.items():
        if bad.any():
            names = [dataset.samples[position].name for position in np.unique(boxes.image[bad])]
            raise NoduleError(f"{source}: {bad.sum():,} boxes {problem}, on {listed(names)}. Mend or remove them.")


def read_results(
    path: StrPath, dataset: Dataset, split: str | None = None, options: ReadOptions | None = None
) -> tuple[Boxes, tuple[str, ...]]:
    """The predictions, and the dataset's classes followed by those that only the predictions name."""
    if not Path(path).exists():
        raise NoduleError(f"{path}: no such file or folder. Give COCO results, or a folder of scored YOLO text files.")
    options = options or ReadOptions()
    finder = ImageFinder(dataset, split, path, options.skip_bad)
    if Path(path).is_dir() or Path(path).suffix.lower() == ".txt":
        boxes, classes = _read_yolo(Path(path), dataset, finder), dataset.classes
    else:
        boxes, classes = _read_coco(Path(path), dataset, finder, options.rename)
    if options.skip_bad:
        boxes = boxes[boxes.image >= 0]
    check_values(boxes, dataset, path)
    return boxes, classes


def _utf8(path: Path) -> bytes:
    try:
        return to_utf8(read_bytes(path))
    except ValueError as error:
        raise NoduleError(f"{path}: {str(error).partition('. ')[0]}. Have the detector write it again.") from None


def _distinct(values: list[T]) -> tuple[list[T], np.ndarray]:
    """The distinct values, and each value's position among them."""
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), int, len(values))


def _read_coco(
    path: Path, dataset: Dataset, finder: ImageFinder, rename: Mapping[str, str]
) -> tuple[Boxes, tuple[str, ...]]:
    try:
        rows = msgspec.json.decode(_utf8(path), type=list[Result], strict=False)
    except (ValueError, RecursionError) as error:
        raise NoduleError(
            f"{path}: is not COCO results ({error}). "
            "Give a JSON list of objects with image_id or file_name, category_id, bbox and score."
        ) from None
    # A name is wrapped in a tuple, since an id may be text too.
    images, image = _distinct([(row.file_name,) if row.file_name else row.image_id for row in rows])
    categories, category = _distinct([row.category_name or row.category_id for row in rows])
    labels = _category_labels(categories, dataset, rename, path)
    classes = tuple(dict.fromkeys((*dataset.classes, *sorted(labels))))
    values = np.empty((len(rows), 5))
    values[:, :4] = np.fromiter(chain.from_iterable([row.bbox for row in rows]), float, 4 * len(rows)).reshape(-1, 4)
    values[:, 2:4] += values[:, :2]
    values[:, 4] = [row.score for row in rows]
    positions = np.array(
        finder.positions((key[0], None) if isinstance(key, tuple) else (None, key) for key in images), int
    )
    return scored_boxes(positions[image], np.array(list(map(classes.index, labels)), int)[category], values), classes


def _category_labels(
    keys: list[str | int | None], dataset: Dataset, rename: Mapping[str, str], path: Path
) -> list[str]:
    names = category_names(dataset)
    numbers = [key for key in keys if not isinstance(key, str)]
    if numbers and dataset.format != "coco":
        names = dict(enumerate(dataset.classes)) if 0 in numbers else names
        log.info("%s: the data has no category ids, so they are read as %s.", path, _numbered(names))
    if unknown := [number for number in numbers if number not in names]:
        raise NoduleError(
            f"{path}: category_id {listed(unknown)} is not among the data's: {_numbered(names)}. "
            "Give each row a category_name, or fix the order with --classes."
        )
    spelt = spellings(Counter(key for key in keys if isinstance(key, str)), dataset.classes, dict(rename))
    return [spelt[key] if isinstance(key, str) else names[key or 0] for key in keys]


def _numbered(names: Mapping[int, str]) -> str:
    return listed([f"{number}={label}" for number, label in names.items()])


def _yolo_row(line: str, labels: Mapping[float, int]) -> tuple[float, ...]:
    """Class position, corners from 0 to 1, and score."""
    number, *values = map(float, line.split())
    if number not in labels:
        raise ValueError(f"the data has no class {number:g}")
    if len(values) == 5:
        x, y, width, height, score = values
        if x > 2 or y > 2:
            raise ValueError("its coordinates are not fractions of the image")
        return labels[number], x - width / 2, y - height / 2, x + width / 2, y + height / 2, score
    if len(values) < 5 or len(values) % 2 == 0:
        raise ValueError("it has no score")
    xs, ys = values[:-1:2], values[1::2]
    return labels[number], min(xs), min(ys), max(xs), max(ys), values[-1]


def _read_yolo(path: Path, dataset: Dataset, finder: ImageFinder) -> Boxes:
    root = path if path.is_dir() else path.parent
    files = [
        file
        for file in (sorted(path.rglob("*.[tT][xX][tT]")) if path.is_dir() else [path])
        if file.name.lower() != "classes.txt"
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(root).parts)
    ]
    if not files and any(root.iterdir()):  # an empty folder is a detector that found nothing
        raise NoduleError(f"{path}: holds no .txt files. Give COCO results, or a folder of scored YOLO text files.")
    names = (dataset.category_ids if dataset.format == "yolo" else {}) or dict(enumerate(dataset.classes))
    labels = {float(number): dataset.classes.index(label) for number, label in names.items()}
    positions = finder.positions((file.absolute().as_posix(), None) for file in files)
    image, parts = [], [np.empty((0, 6))]
    for file, position in track(zip(files, positions, strict=True), "Reading predictions", len(files)):
        rows = []
        for number, line in enumerate(_utf8(file).decode().splitlines(), 1):
            try:
                if line.strip():
                    rows.append(_yolo_row(line, labels))
            except ValueError as error:
                raise NoduleError(
                    f"{file}, line {number}: {error}. A row is class, x, y, width, height and score "
                    f"(Ultralytics: save_txt=True save_conf=True), with classes {_numbered(names)}."
                ) from None
        sample = dataset.samples[position]
        parts.append(np.reshape(rows, (-1, 6)) * [1, sample.width, sample.height, sample.width, sample.height, 1])
        image += [position] * len(rows)
    values = np.concatenate(parts)
    return scored_boxes(image, values[:, 0], values[:, 1:])
