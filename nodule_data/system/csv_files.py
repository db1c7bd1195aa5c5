"""CSV files that a spreadsheet opens as text and numbers, never as formulas."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from nodule_data.system.output import StrPath, write_file

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return None if isinstance(value, float) and value != value else value


def write_rows(header: Sequence[str], rows: Iterable[Sequence[Any]], path: StrPath) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    write_file(path, text.getvalue().encode("utf-8-sig"))  # without the BOM, Excel reads the local code page


def write_csv(frame: "pd.DataFrame", path: StrPath) -> None:
    write_rows(list(frame.columns), zip(*(column.tolist() for _, column in frame.items()), strict=True), path)
