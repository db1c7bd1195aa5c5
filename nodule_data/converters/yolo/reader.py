"""YOLO: one text file an image, with coordinates as shares of its size."""

import os
import re
from functools import partial

from msgspec.structs import replace

from nodule_data.converters.drafts import Contents, Draft, Reading, finite
from nodule_data.converters.tree import Tree, stem
from nodule_data.converters.yolo.config import Config, read_config
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes, to_text

MAX_CLASSES = 10_000
ROW = re.compile(r"\s*\d+(\.0*)?([\s,;]+[-+.\deE]+){4}")


def decode_row(line: str, index: int, names: dict[int, str], width: int, height: int) -> Box:
    """A box or a polygon, each with or without a score at its end. With no `names`, the id is the label."""
    class_id, *values = finite(line.split())
    if class_id % 1 or not 0 <= class_id < MAX_CLASSES or (names and class_id not in names):
        raise ValueError(f"class {class_id:g} is not among the {len(names) or MAX_CLASSES} classes")
    if len(values) < 4:
        raise ValueError(f"the row has {len(values) + 1} numbers, not 5")
    score = values.pop() if len(values) % 2 else None
    label = names.get(int(class_id), str(int(class_id)))
    if len(values) > 4:
        points = tuple(
            (round(x * width, 4), round(y * height, 4)) for x, y in zip(values[::2], values[1::2], strict=True)
        )
        return Box(label, bounds(points), index, (Shape("polygon", points),), score=score)
    x, y, dx, dy = values[0] * width, values[1] * height, abs(values[2]) * width / 2, abs(values[3]) * height / 2
    if max(values) > 2:
        raise ValueError("its numbers look like pixels, but YOLO's are shares of the image's size, from 0 to 1")
    return Box(label, (round(x - dx, 4), round(y - dy, 4), round(x + dx, 4), round(y + dy, 4)), index, score=score)


def _fill(config: Config, draft: Draft) -> None:
    path, tree = draft.annotation or "", draft.tree
    data = read_bytes(path)
    if not tree.with_stem(stem(path)) and not ROW.match(
        data[:200].decode("latin-1").replace("\0", "").lstrip("\xef\xbb\xbf\xff\xfe")
    ):
        return draft.pass_over("YOLO")
    rows = [line for line in to_text(data, draft.options.encoding).splitlines() if line.strip()]
    draft.shape_count = len(rows)
    draft.image = tree.find_image(path, [stem(path)])
    width, height = draft.header[:2]
    names, draft.shape_count = config.names_for(path), 0
    for index, row in enumerate(rows):
        row = " ".join(row.split()[:5]) if config.keypoints else row
        draft.add_shape(index, decode_row, row, index, names, width, height)
    return None


def _read_file(tree: Tree, options: ReadOptions, config: Config, path: str) -> Reading:
    return Draft(tree, options, "yolo", path).read(partial(_fill, config))


def _read_good(tree: Tree, options: ReadOptions, image: str) -> Reading:
    return Draft(tree, options, "yolo", None).read(lambda draft: setattr(draft, "image", image))


def read(tree: Tree, options: ReadOptions) -> Contents:
    config = read_config(tree, options)
    files = [path for path in tree.others[".txt"] if path not in config.files]
    readings = map_processes(partial(_read_file, tree, options, config), files, "Reading")
    # An image with no label file is good, but only in a folder of the dataset: plots of a training run are not.
    claimed = {reading.image for reading in readings if reading.image}
    folders = set(map(os.path.dirname, claimed))
    good = [i for i in tree.images if i not in claimed and (os.path.dirname(i) in folders or config.splits_of(i))]
    readings += map_processes(partial(_read_good, tree, options), good, "Reading good images")
    findings: list[Finding] = []
    for reading in readings:
        if sample := reading.sample:
            reading.sample = replace(sample, split=config.split_of(sample, tree, findings))
    used = {box.label for reading in readings if reading.sample for box in reading.sample.boxes}
    if config.names or config.folder_names:
        return Contents(readings, config.names or next(iter(config.folder_names.values())), findings)
    return Contents(readings, {i: str(i) for i in range(1 + max(map(int, used), default=-1))}, findings)
