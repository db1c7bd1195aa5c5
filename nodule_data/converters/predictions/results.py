"""Reading any detector's output: COCO results, or a folder of scored YOLO text files."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from nodule_data.converters.class_names import spellings
from nodule_data.converters.predictions.arrays import Boxes, scored_boxes
from nodule_data.converters.predictions.misreadings import check_class_ids, check_places
from nodule_data.converters.predictions.names import ImageFinder, ImageKey, category_names, listed, numbered
from nodule_data.converters.predictions.segmentations import (
    MAX_COORDINATE,
    Segmentation,
    decode_segmentation,
    extent,
)
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import XYXY, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.progress import track
from nodule_data.system.text import read_bytes, to_utf8

T = TypeVar("T")
log = logging.getLogger(__name__)

_NO_BOX = (np.nan,) * 4
_YOLO_ROW = "A row is class, centre x, centre y, width, height and score (Ultralytics: save_txt=True save_conf=True)."


class _Result(msgspec.Struct, gc=False):
    """One row of COCO results."""

    score: float
    bbox: XYXY = _NO_BOX  # x, y, width, height
    image_id: int | str | None = None
    category_id: int | None = None
    file_name: str | None = None
    category_name: str | None = None
    segmentation: list[Any] | dict[str, Any] | None = None


def with_checked_segmentations(boxes: Boxes, values: Sequence[object], dataset: Dataset, source: object) -> Boxes:
    """`values` hold each row's COCO segmentation, if it has one."""
    checked = []
    for image, value in zip(boxes.image.tolist(), values, strict=True):
        sample = dataset.samples[image]
        try:
            checked.append(decode_segmentation(value, sample.width, sample.height) if image >= 0 else None)
        except (ValueError, TypeError, OverflowError) as error:
            raise NoduleError(
                f"{source}: a segmentation on {sample.name} cannot be read ({error}). "
                "Give COCO's polygons or run lengths, in the pixels of the image."
            ) from None
    return boxes.with_segmentations(checked)


def check_values(boxes: Boxes, dataset: Dataset, source: object) -> None:
    sound = (np.abs(boxes.xyxy) < MAX_COORDINATE).all(1) & (boxes.wh >= 0).all(1)
    problems = {
        "have a negative size or a coordinate that is not a number": ~sound,
        "have a score outside 0 to 1": ~((boxes.score >= 0) & (boxes.score <= 1)),
    }
    for problem, bad in problems.items():
        if bad.any():
            names = [dataset.samples[position].name for position in np.unique(boxes.image[bad])]
            raise NoduleError(f"{source}: {bad.sum():,} boxes {problem}, on {listed(names)}. Fix or remove them.")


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
        rows = msgspec.json.decode(_utf8(path), type=list[_Result], strict=False)
    except (ValueError, RecursionError) as error:
        raise NoduleError(
            f"{path}: is not COCO results ({error}). "
            "Give a JSON list of objects with image_id or file_name, category_id, bbox and score."
        ) from None
    # A name is wrapped in a tuple, since an id may be text too.
    images, image = _distinct([(row.file_name,) if row.file_name else row.image_id for row in rows])
    categories, category = _distinct([row.category_name or row.category_id for row in rows])
    keys: list[ImageKey] = [(key[0], None) if isinstance(key, tuple) else (None, key) for key in images]
    values = np.empty((len(rows), 5))
    values[:, :4] = np.fromiter(chain.from_iterable([row.bbox for row in rows]), float, 4 * len(rows)).reshape(-1, 4)
    values[:, 2:4] += values[:, :2]
    values[:, 4] = [row.score for row in rows]
    boxes = scored_boxes(np.array(finder.positions(keys), int)[image], category, values)
    if any(row.segmentation for row in rows):
        boxes = with_checked_segmentations(boxes, [row.segmentation for row in rows], dataset, path)
    for row in np.flatnonzero(np.isnan(boxes.xyxy[:, 0]) & (boxes.image >= 0)):
        if rows[row].bbox is _NO_BOX:
            if boxes.segmentation is None or not boxes.segmentation[row]:
                raise NoduleError(f"{path}: row {row + 1} has no bbox and no segmentation. Give each row one of them.")
            boxes.xyxy[row] = extent(boxes.segmentation[row])
    if None in categories:
        raise NoduleError(f"{path}: a row has no class. Give each a category_id or a category_name.")
    labels: dict[str | int | None, str] = {}
    if ids := [key for key in categories if isinstance(key, int)]:
        names = _category_names(ids, dataset, path)
        check_places(boxes, _other_coco_readings(boxes, keys, image, finder, dataset), dataset, path)
        row_ids = np.array([key if isinstance(key, int) else np.nan for key in categories], float)[category]
        has_id = ~np.isnan(row_ids)
        check_class_ids(boxes if has_id.all() else boxes[has_id], row_ids[has_id], names, dataset, path)
        labels.update(names.items())
    written = Counter(key for key in categories if isinstance(key, str))
    labels.update(spellings(written, dataset.classes, dict(rename)).items())
    classes = tuple(dict.fromkeys((*dataset.classes, *sorted(labels.values()))))
    return replace(boxes, label=np.array([classes.index(labels[key]) for key in categories], int)[category]), classes


def _category_names(ids: list[int], dataset: Dataset, path: Path) -> dict[int, str]:
    names = category_names(dataset)
    if dataset.format != "coco":
        names = dict(enumerate(dataset.classes)) if 0 in ids else names
        log.info("%s: the data has no category ids, so they are read as %s.", path, numbered(names))
    return names


def _sizes(image: np.ndarray, dataset: Dataset) -> np.ndarray:
    """What turns each row's four shares into pixels."""
    return np.array([(s.width, s.height) * 2 for s in dataset.samples], float).reshape(-1, 4)[image]


def _centred(xywh: np.ndarray) -> np.ndarray:
    return np.hstack([xywh[:, :2] - xywh[:, 2:] / 2, xywh[:, :2] + xywh[:, 2:] / 2])


def _other_coco_readings(
    boxes: Boxes, keys: list[ImageKey], key_of_row: np.ndarray, finder: ImageFinder, dataset: Dataset
) -> Iterator[tuple[str, Boxes]]:
    remedy = "Write bbox as left, top, width and height, in pixels."
    yield f"bbox held two corners. {remedy}", replace(boxes, xyxy=boxes.xywh)
    yield f"bbox began with the centre. {remedy}", replace(boxes, xyxy=_centred(boxes.xywh))
    in_pixels = boxes.xyxy * _sizes(boxes.image, dataset)
    yield f"bbox held shares of the image's size. {remedy}", replace(boxes, xyxy=in_pixels)
    by_stem = replace(boxes, image=np.array(finder.as_stems(keys), int)[key_of_row])
    yield "image_id were the file's stem, and not its id in the data. Give each row a file_name.", by_stem


def _yolo_row(line: str) -> tuple[list[float], list[float]]:
    """Class id, centre and size as shares of the image, and score. Then the shares of its polygon, if it is one."""
    number, *values = map(float, line.split())
    if number % 1:
        raise ValueError(f"its class id is {number:g}")
    if len(values) == 5:
        if values[0] > 2 or values[1] > 2:
            raise ValueError("its coordinates are not fractions of the image")
        return [number, *values], []
    if len(values) < 5 or len(values) % 2 == 0:
        raise ValueError("it has no score")
    x0, y0, x1, y1 = bounds(list(zip(values[:-1:2], values[1::2], strict=True)))
    return [number, (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, values[-1]], values[:-1]


def _other_yolo_readings(boxes: Boxes, rows: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[str, Boxes]]:
    score_first = replace(boxes, xyxy=_centred(rows[:, 2:]) * sizes, score=rows[:, 1])
    yield f"the score were in column 2. Move it to the end. {_YOLO_ROW}", score_first
    yield f"a row held two corners. {_YOLO_ROW}", replace(boxes, xyxy=rows[:, 1:5] * sizes)
    from_corner = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]]) * sizes
    yield f"x and y were the top left corner. {_YOLO_ROW}", replace(boxes, xyxy=from_corner)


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
    positions = finder.positions([(file.absolute().as_posix(), None) for file in files])
    names = (dataset.category_ids if dataset.format == "yolo" else {}) or dict(enumerate(dataset.classes))
    image, parts, first_unknown = [], [np.empty((0, 6))], ""
    polygons: list[Segmentation | None] = []
    for file, position in track(zip(files, positions, strict=True), "Reading predictions", len(files)):
        own, size = [], (dataset.samples[position].width, dataset.samples[position].height)
        for number, line in enumerate(_utf8(file).decode().splitlines(), 1):
            try:
                if line.strip():
                    row, shares = _yolo_row(line)
                    own.append(row)
                    polygons.append((np.reshape(shares, (-1, 2)) * size,) if shares else None)
                    if not first_unknown and own[-1][0] not in names:
                        first_unknown = f"{file}, line {number}"
            except ValueError as error:
                raise NoduleError(f"{file}, line {number}: {error}. {_YOLO_ROW}") from None
        parts.append(np.reshape(own, (-1, 6)))
        image += [position] * len(own)
    rows, sizes = np.concatenate(parts), _sizes(np.array(image, int), dataset)
    boxes = scored_boxes(image, np.zeros(len(rows)), np.hstack([_centred(rows[:, 1:5]) * sizes, rows[:, 5:]]))
    check_places(boxes, _other_yolo_readings(boxes, rows, sizes), dataset, path)
    check_class_ids(boxes, rows[:, 0], names, dataset, first_unknown or path)
    boxes = boxes.with_segmentations(polygons)
    ids, id_of_row = np.unique(rows[:, 0], return_inverse=True)
    return replace(boxes, label=np.array([dataset.classes.index(names[id]) for id in ids], int)[id_of_row])
