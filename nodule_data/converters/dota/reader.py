"""DOTA: a row is four corners in pixels, a class name, and whether the object is difficult."""

import re

from nodule_data.converters.drafts import Contents, Draft, finite, label_of, read_each
from nodule_data.converters.signatures import signature
from nodule_data.converters.tree import Tree, stem
from nodule_data.dataset.geometry import shape_bounds
from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.text import read_bytes, to_text

_NOTE = re.compile(r"(?i)\s*(#|(imagesource|gsd|acquisition dates?)\s*:)")
_CORNER_WORDS = 8
recognises = signature(r"(?:\A|[\r\n])[ \t]*(?:[-+\d.]+[ \t,;]+){8}(?![-+\d.eE]+(?:[\s,;]|\Z))[^\s,;]")


def _decode_row(words: list[str], index: int) -> Box:
    if len(words) <= _CORNER_WORDS:
        raise ValueError(f"the row has {len(words)} words, not eight coordinates and a class")
    numbers, rest = finite(words[:_CORNER_WORDS]), words[_CORNER_WORDS:]
    difficult = len(rest) > 1 and rest[-1] in ("0", "1", "2") and rest.pop() != "0"  # 2: cut by the edge of a tile
    if len(rest) > 1 and any(re.fullmatch(r"[-+\d.]+", word) for word in rest):
        raise ValueError(f"it has more than a class and a difficulty after its corners: {' '.join(rest):.40}")
    shape = Shape("polygon", tuple(zip(numbers[::2], numbers[1::2], strict=True)))
    return Box(label_of(" ".join(rest)), shape_bounds(shape), index, (shape,), difficult)


def _fill(draft: Draft) -> None:
    path, tree = draft.annotation or "", draft.tree
    if not tree.with_stem(stem(path)) and not recognises(path):
        return draft.pass_over()
    for line in to_text(read_bytes(path), draft.options.encoding).splitlines():
        words = line.replace(";", " ").replace(",", " ").split()
        if words and not _NOTE.match(line):
            draft.add_shape(draft.shape_count, _decode_row, words, draft.shape_count)
    draft.image = tree.find_image(path, [stem(path)])
    draft.split = tree.split_of(path, draft.image)
    return None


def read(tree: Tree, options: ReadOptions) -> Contents:
    return read_each(tree, options, "dota", ".txt", _fill)
