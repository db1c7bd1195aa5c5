"""A table with one box a row. An image is free of defects only if it has a row with no box."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from nodule_data.converters.csv_table.cells import (
    NO_VALUE,
    Header,
    Row,
    box_cells,
    check_decimal_marks,
    find_header,
    read_table,
)
from nodule_data.converters.csv_table.columns import Columns, Layout, plain
from nodule_data.converters.drafts import LARGEST_SHARE, Contents, Draft, Reading, declared_size, finite, label_of
from nodule_data.converters.listed_images import DEFECT, find_listed, split_in_name
from nodule_data.converters.signatures import glance
from nodule_data.converters.tree import Tree, split_named
from nodule_data.converters.unread_fields import judge_field
from nodule_data.converters.verdicts import says_good
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.model import XYXY, Box
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_processes
from nodule_data.system.text import read_bytes, to_text

_PLACEHOLDERS = (["0", "0", "0", "0"], ["0", "0", "1", "1"])  # that tables give as the box of a good image


class _Table(NamedTuple):
    """What the images of one file share."""

    path: str
    split: str | None
    columns: Columns
    layout: Layout
    in_shares: bool  # of the image's size
    unused: dict[int, str]  # the names of the columns that are not read


def files(tree: Tree) -> list[str]:
    return tree.annotations(".csv") + tree.annotations(".tsv")


def recognises(path: str) -> bool:
    """A table with scores is a detector's output, and is read as labels only on request."""
    header = find_header(glance(path))
    return header is not None and header.columns.score is None


def _numbers(rows: list[Row], columns: Columns) -> Iterator[list[float]]:
    for row in rows:
        with suppress(ValueError):  # a bad box is reported when it is read
            if len(numbers := finite(box_cells(row, columns))) == 4:
                yield numbers


def _unused(header: Header) -> dict[int, str]:
    return {place: name for place, name in enumerate(header.names) if place not in header.columns.used}


def _image_of(row: Row, columns: Columns) -> str:
    """Its path as the table gives it, with forward slashes."""
    name = row.cells[columns.image].replace("\\", "/")
    folder = "" if columns.folder is None else row.cells[columns.folder].replace("\\", "/").rstrip("/")
    return f"{folder}/{name}" if folder and "/" not in name else name


def _describe(path: str, header: Header, rows: list[Row]) -> _Table:
    columns, name = header.columns, header.names[header.columns.box[0]]
    check_decimal_marks(rows, columns)
    in_shares = all(max(numbers) <= LARGEST_SHARE for numbers in _numbers(rows, columns))
    has_boxes = any(_numbers(rows, columns))
    if has_boxes and columns.layout is None:
        if in_shares or all(a < c and b < d for a, b, c, d in _numbers(rows, columns)):
            raise ValueError(
                f"its column {name!r} can be read in several ways. Name it bbox_xyxy for two corners, "
                "bbox_xywh for the top left corner and a size, or bbox_cxcywh for the centre and a size"
            )
    elif has_boxes and in_shares and plain(name) in ("x", "bboxx", "boxx"):
        raise ValueError("its x and y may be a box's centre or its corner. Name them cx and cy, or left and top")
    return _Table(path, split_in_name(path), columns, columns.layout or "size", in_shares, _unused(header))


def _decode_row(
    table: _Table, row: Row, words: list[str], index: int, size: tuple[int, int], ordered: Callable[[XYXY], XYXY]
) -> Box:
    columns, cells = table.columns, row.cells
    try:
        if len(words) != 4:
            raise ValueError(f"its box has {len(words)} numbers, not 4")
        a, b, c, d = finite(words)
        label = DEFECT if columns.label is None else label_of(cells[columns.label])
        score = None if columns.score is None else finite([cells[columns.score].replace(",", ".") or 1])[0]
    except ValueError as error:
        raise ValueError(f"line {row.line}: {error}") from None
    if table.layout == "centre":
        a, b = a - c / 2, b - d / 2
    if table.layout == "corners":
        a, b, c, d = ordered((a, b, c, d))
    else:
        c, d = round(a + c, 9), round(b + d, 9)
    if table.in_shares:
        a, b, c, d = (round(share * side, 4) for share, side in zip((a, b, c, d), size * 2, strict=True))
    difficult = columns.difficult is not None and cells[columns.difficult].lower() in ("1", "true")
    return Box(label, bounds(((a, b), (c, d))), index, (), difficult, score=score)


def _fill(table: _Table, rows: list[Row], draft: Draft) -> None:
    columns, first = table.columns, rows[0].cells
    split = None if columns.split is None else split_named(first[columns.split])
    draft.shape_count, draft.in_pixels = len(rows), not table.in_shares
    find_listed(draft, _image_of(rows[0], columns), split or table.split)
    if columns.width is not None and columns.height is not None:
        draft.declared = declared_size(*(first[place].replace(",", ".") for place in (columns.width, columns.height)))
    size, draft.shape_count = draft.header[:2], 0
    for index, row in enumerate(rows):
        words, label = box_cells(row, columns), "" if columns.label is None else row.cells[columns.label]
        if words and not (words in _PLACEHOLDERS and says_good(label)):
            draft.add_shape(index, _decode_row, table, row, words, index, size, draft.ordered)
            continue
        for place, name in table.unused.items():
            draft.unread(name, row.cells[place])
        if label.lower() not in NO_VALUE and not says_good(label):
            raise ValueError(
                f"line {row.line} has the class {label!r:.60}, but no box. Add the box, or clear the class"
            )


def _read_image(tree: Tree, options: ReadOptions, table: _Table, rows: list[Row]) -> Reading:
    return Draft(tree, options, "csv", table.path).read(partial(_fill, table, rows))


def _notes(name: str, header: Header, rows: list[Row]) -> Iterator[Finding]:
    """The columns that are not read, and what was assumed."""
    columns = header.columns
    unused = _unused(header)
    for place in unused:
        values = dict.fromkeys(row.cells[place] for row in rows)
        if judged := next(filter(None, (judge_field(header.names[place], value) for value in values)), None):
            yield Finding("unread-field", judged[0], name, judged[1])
    if columns.label is None:
        message = f"has no column named label or class: each box is a {DEFECT!r}."
        yield Finding("no-class", "warning" if unused else "info", name, message)
    splits = set() if columns.split is None else {row.cells[columns.split] for row in rows}
    for word in sorted(word for word in splits if word and not split_named(word)):
        yield Finding("unread-field", "warning", name, f"the split {word!r:.60} is not train, val or test: not used.")


def _by_image(rows: list[Row], columns: Columns) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        if not row.cells[columns.image]:
            raise ValueError(f"line {row.line} names no image. Give each row its image, or remove the row")
        split = None if columns.split is None else row.cells[columns.split].lower()
        groups[_image_of(row, columns), split].append(row)
    return list(groups.values())


def read(tree: Tree, options: ReadOptions) -> Contents:
    """If no file is recognised, the user has asked for the format: each is tried, and says what it lacks."""
    paths = list(filter(recognises, files(tree))) or files(tree)
    contents = Contents([], {}, [], paths)
    for path in paths:
        try:
            header, rows = read_table(to_text(read_bytes(path), options.encoding))
            table, images = _describe(path, header, rows), _by_image(rows, header.columns)
        except (OSError, ValueError) as error:
            raise NoduleError(f"{path}: {error}.") from None
        contents.findings.extend(_notes(tree.name(path), header, rows))
        job = partial(_read_image, tree, options, table)
        contents.readings.extend(map_processes(job, images, f"Reading {os.path.basename(path)}"))
    return contents
