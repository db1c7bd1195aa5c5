"""A CSV file as rows of cells below its header, and the numbers in those cells."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from nodule_data.converters.csv_table.columns import Columns, find_columns, plain

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30  # that may stand above the header
_LIST_PART = re.compile(r"[^\s,;()\[\]]+")
NO_VALUE = frozenset({"", "nan", "na", "n/a", "null", "none", "-"})
_THOUSANDS = re.compile(r"-?[1-9]\d?[,.]\d{3}")
_NO_HEADER = (
    "it has no header that names the image and the box. Add a first row such as "
    "filename,xmin,ymin,xmax,ymax,label, in the order of its columns"
)


class Row(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    line: int
    names: list[str]
    columns: Columns
    separator: str


def _rows(text: str, separator: str) -> Iterator[Row]:
    import csv

    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} cannot be read ({error}). Is a quote left open?") from None


def find_header(text: str) -> Header | None:
    for separator in _SEPARATORS:
        with suppress(ValueError):
            for line, cells in islice(_rows(text[: 2**16], separator), _TITLE_ROWS):
                if len(cells) > 1 and (columns := find_columns(cells)):
                    return Header(line, [cell.strip() for cell in cells], columns, separator)
    return None


def read_table(text: str) -> tuple[Header, list[Row]]:
    """The rows below the header, each as long as it. Empty rows, comments and repeats of the header are left out."""
    if not (header := find_header(text)):
        raise ValueError(_NO_HEADER)
    names, rows = list(map(plain, header.names)), []
    if twice := [header.names[i] for i in header.columns.used if i is not None and names.count(names[i]) > 1]:
        raise ValueError(f"it has two columns named {min(twice)!r}. Rename or remove one")
    for line, raw in _rows(text, header.separator):
        cells = [cell.strip() for cell in raw]
        if line <= header.line or not any(cells) or cells == header.names or cells[0].startswith("# "):
            continue
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header. Put a value with a comma in quotes")
        rows.append(Row(line, cells + [""] * (len(names) - len(cells))))
    return header, rows


def box_cells(row: Row, columns: Columns) -> list[str]:
    """The words of a row's box, with a decimal point. Empty if the row has no box."""
    if len(columns.box) == 1:
        words = _LIST_PART.findall(row.cells[columns.box[0]])
    else:
        words = [row.cells[place].replace(",", ".") for place in columns.box]
    return [] if all(word.lower() in NO_VALUE for word in words) else words


def check_decimal_marks(rows: Iterable[Row], columns: Columns) -> None:
    """A comma or a point in a number is a decimal mark, unless the table has both, or it may group thousands."""
    cells = [(row.line, row.cells[place]) for row in rows for place in columns.box] if len(columns.box) > 1 else []
    marked = [(line, cell) for line, cell in cells if "," in cell or "." in cell]
    has_both = any("," in cell for _, cell in marked) and any("." in cell for _, cell in marked)
    may_group = any(cell.isdecimal() for _, cell in cells) and all(_THOUSANDS.fullmatch(cell) for _, cell in marked)
    if marked and (has_both or may_group):
        line, cell = next((pair for pair in marked if _THOUSANDS.fullmatch(pair[1])), marked[0])
        raise ValueError(
            f"line {line}: the mark in {cell:.20} may be a decimal mark, or group thousands. "
            "Write all numbers with one kind of decimal mark, and no grouping"
        )
