"""Edit YOLO label files, and the class lists that give their ids."""

import os
import re
from collections.abc import Sequence

import yaml

from nodule_data.converters.edits.changes import ImageChanges, find_name, newline_of
from nodule_data.converters.edits.shapes import outline, reshape
from nodule_data.converters.edits.target import Target
from nodule_data.converters.outlines import one_polygon
from nodule_data.converters.tree import open_tree
from nodule_data.converters.yolo.class_lists import name_files
from nodule_data.converters.yolo.config import open_yaml, read_config
from nodule_data.converters.yolo.rows import BOX_WORDS, centre_and_size, decode_row, shares
from nodule_data.converters.yolo.writer import quote
from nodule_data.dataset.model import Box, Sample

_WORD = re.compile(r"\S+")
_MIN_DECIMALS = 6


def edit(target: Target, images: Sequence[ImageChanges]) -> None:
    classes = _Classes(target)
    # Ultralytics misreads a box among polygons, so in a set of polygons a new box is one too.
    polygons = any(box.shapes for sample in target.dataset.samples for box in sample.boxes)
    for sample, changes in images:
        path = sample.origin.annotation or target.sidecar_path(sample, ".txt")
        if not sample.origin.annotation:
            target.files.create(path, b"")
        text = target.files.read(path)
        lines = text.splitlines(keepends=True)
        rows = [place for place, line in enumerate(lines) if line.strip()]
        like = lines[rows[-1]].split() if rows else []
        for before, after in changes:
            if before and after:
                line = lines[rows[before.id]]
                words = line.split()
                row = words[:BOX_WORDS] if classes.keypoint_values else words
                written = decode_row(row, before.id, {}, sample.width, sample.height)
                box = reshape(written, before, after)
                if after.label != before.label:
                    words[0] = str(classes.id_of(after.label, path))
                if (box.xyxy, box.shapes) != (written.xyxy, written.shapes):
                    end = 1 + 2 * len(written.shapes[0].points) if written.shapes else BOX_WORDS
                    words[1:end] = _numbers(box, sample, bool(written.shapes), words)
                lines[rows[before.id]] = _respell(line, words)
            elif before:
                lines[rows[before.id]] = ""
            elif after:
                words = [str(classes.id_of(after.label, path)), *_numbers(after, sample, polygons, like)]
                scored = like and len(like) % 2 == 0 and not classes.keypoint_values
                words += ["1"] if scored else ["0"] * classes.keypoint_values
                last = next((place for place in reversed(range(len(lines))) if lines[place]), None)
                if last is not None and lines[last][-1] not in "\r\n":
                    lines[last] += newline_of(text)
                lines.append(("\t" if "\t" in text else " ").join(words) + newline_of(text))
        target.files.write(path, "".join(lines))


def _numbers(box: Box, sample: Sample, polygon: bool, like: list[str]) -> list[str]:
    shapes = outline(box.shapes)
    if not polygon:
        pairs: Sequence[tuple[float, float]] = centre_and_size(box.xyxy)
    elif [shape.kind for shape in shapes] == ["polygon"] and len(shapes[0].points) > 2:
        pairs = shapes[0].points
    else:
        pairs = one_polygon(box, sample.width, sample.height)
    decimals = min(max([_MIN_DECIMALS, *(len(word.partition(".")[2]) for word in like)]), 10)
    return shares(pairs, sample.width, sample.height, decimals)


def _respell(line: str, words: list[str]) -> str:
    """The line with other words. Its blanks stay, and so does the spelling of a number that is the same."""
    if len(words) != len(line.split()):
        return " ".join(words) + line[len(line.rstrip()) :]
    new = iter(words)
    return _WORD.sub(lambda old: old[0] if float(word := next(new)) == float(old[0]) else word, line)


class _Classes:
    def __init__(self, target: Target) -> None:
        self.target, self.tree = target, open_yaml(target.path, target.options) or open_tree(target.path)
        self.config = read_config(self.tree, target.options)
        self.keypoint_values = self.config.key_point_values

    def id_of(self, label: str, label_file: str) -> int:
        classes = self.config.classes
        names = classes.names_for(label_file)
        if not names and label.isdecimal():
            return int(label)
        if (known := find_name(label, names.items())) is not None:
            return known
        if not names:
            names = classes.default = {key: str(key) for key in self.target.dataset.category_ids}
        key = 1 + max(names, default=-1)
        self._declare(label, key, list(names.values()))
        for table in (each.names for each in classes.lists):
            if table is not names and table == names:
                table[key] = label
        names[key] = label
        return key

    def _declare(self, label: str, key: int, names: list[str]) -> None:
        """Append the class to every list that has the same names."""
        files, found = self.target.files, False
        for path in self.config.yamls:
            text = files.read(path)
            if (extended := _extend_yaml(text, names, key, label)) != text:
                files.write(path, extended)
                found = True
        lists = {*name_files(self.tree), os.path.join(self.tree.root, "classes.txt")}
        for path in sorted(path for path in lists if path in files.new or os.path.isfile(path)):
            text = files.read(path)
            if [line.strip() for line in text.splitlines() if line.strip()] == names:
                body = text.rstrip()
                files.write(path, body + newline_of(text) + label + text[len(body) :])
                found = True
        if not found:
            text = "".join(f"{name}\n" for name in (*names, label))
            files.create(os.path.join(self.tree.root, "classes.txt"), text.encode())


def _extend_yaml(text: str, names: list[str], key: int, label: str) -> str:
    root = yaml.compose(text, yaml.BaseLoader)
    values = {name.value: value for name, value in root.value} if isinstance(root, yaml.MappingNode) else {}
    node = values.get("names")
    if not isinstance(node, yaml.CollectionNode) or not node.value:
        return text
    mapped = isinstance(node, yaml.MappingNode)
    if sorted(item[1].value if mapped else item.value for item in node.value) != sorted(names):
        return text
    first, last = node.value[-1] if mapped else (node.value[-1],) * 2
    item = f"{key}: " * mapped + quote(label)
    at = last.end_mark.index
    if node.flow_style:
        item = f", {item}"
    else:  # on a line of its own, past any comment
        at = re.compile(r"[^\r\n]*").match(text, at).end()  # type: ignore[union-attr]
        item = newline_of(text) + text[first.start_mark.index - first.start_mark.column : first.start_mark.index] + item
    splices = [(at, at, item)]
    if count := values.get("nc"):
        splices.append((count.start_mark.index, count.end_mark.index, str(len(names) + 1)))
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text
