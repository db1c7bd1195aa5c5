"""YOLO: one text file an image, with coordinates as shares of its size."""

import os
import re
from collections.abc import Iterator
from functools import partial

from nodule_data.converters.drafts import Contents, Draft, Reading
from nodule_data.converters.signatures import glance
from nodule_data.converters.tree import Tree, stem
from nodule_data.converters.yolo.config import Config, read_config
from nodule_data.converters.yolo.rows import BOX_WORDS, FIRST_ROW, decode_row
from nodule_data.dataset.model import Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes, to_text


def _fill(config: Config, draft: Draft) -> None:
    path, tree = draft.annotation or "", draft.tree
    if not tree.with_stem(stem(path)) and not re.match(FIRST_ROW, glance(path)):
        return draft.pass_over()
    rows = [words for line in to_text(read_bytes(path), draft.options.encoding).splitlines() if (words := line.split())]
    draft.shape_count, draft.in_pixels = len(rows), False
    draft.image = tree.find_image(path, [stem(path)])
    draft.split = tree.split_of(draft.image)
    width, height = draft.header[:2]
    names, draft.shape_count = config.classes.names_for(path), 0
    for index, words in enumerate(rows):
        draft.add_shape(
            index, decode_row, words[:BOX_WORDS] if config.key_point_values else words, index, names, width, height
        )
    return None


def _read_file(tree: Tree, options: ReadOptions, config: Config, path: str) -> Reading:
    return Draft(tree, options, "yolo", path).read(partial(_fill, config))


def read(tree: Tree, options: ReadOptions) -> Contents:
    config = read_config(tree, options)
    readings = map_processes(partial(_read_file, tree, options, config), config.label_files, "Reading")
    samples = [reading.sample for reading in readings if reading.sample]
    label_folders = {os.path.dirname(sample.origin.annotation or "") for sample in samples}
    findings = [*config.findings, *config.classes.doubts(tree, label_folders), *_odd_rows(tree, samples)]
    # An image with no label file is good, but only in a folder of the dataset: plots of a training run are not.
    claimed = {reading.image for reading in readings if reading.image}
    folders = set() if tree.only and config.splits.members else set(map(os.path.dirname, claimed))
    good = [
        i for i in tree.images if i not in claimed and (os.path.dirname(i) in folders or config.splits.splits_of(i))
    ]
    used = {*config.yamls, *config.notes, *(each.path for each in config.classes.lists)}
    return Contents(readings, _categories(config, samples), findings, used, config.splits, good)


def _categories(config: Config, samples: list[Sample]) -> dict[int, str]:
    if samples and (names := config.classes.names_for(samples[0].origin.annotation or "")):
        return names
    labels = {box.label for sample in samples for box in sample.boxes}
    return {key: str(key) for key in range(1 + max(map(int, labels), default=-1))}


def _odd_rows(tree: Tree, samples: list[Sample]) -> Iterator[Finding]:
    """Longer rows that can be read, but may mean something else."""
    boxes = [(sample, box) for sample in samples for box in sample.boxes if box.shapes or box.score is not None]
    if scored := [sample for sample, box in boxes if box.score is not None]:
        message = f"{len(scored):,} rows end in one more number: read as a score. An angle would change the boxes."
        yield Finding("extra-column", "warning", tree.name(scored[0].origin.annotation or ""), message)
    polygons = [(sample, box) for sample, box in boxes if box.shapes]
    if 2 * len(polygons) <= sum(len(sample.boxes) for sample in samples) - len(polygons):
        for sample, box in polygons:
            message = f"shape {box.id + 1} is read as a polygon, though most rows are boxes. Did two rows run together?"
            yield Finding("extra-column", "warning", tree.name(sample.origin.annotation or ""), message)
