"""One self-contained HTML page: tables, plots and pictures, with no script and nothing fetched. All text is escaped."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from nodule_data.evaluation.answer import Answer
from nodule_data.evaluation.report import plots
from nodule_data.evaluation.summary import NOT_MEASURED
from nodule_data.system.output import StrPath, write_file

if TYPE_CHECKING:
    import pandas as pd

# In digits of the printed font. `page.html` has the same measures.
_PAGE_WIDTH, _PADDING, _LONG_WORD = 84, 1, 16


class Picture(NamedTuple):
    jpeg: bytes
    caption: str


class _Cell(NamedTuple):
    text: str
    number: bool
    heat: float = 0.0

    @property
    def long(self) -> bool:
        """Whether a line may break inside a word. No number is this long."""
        return _longest_word(self.text) > _LONG_WORD


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _printable(columns: list[list[_Cell]]) -> Iterator[list[list[_Cell]]]:
    """The columns as tables that each fit the width of a printed page. Each starts with the first column."""

    def width(column: list[_Cell]) -> int:
        return _PADDING + max(_LONG_WORD if cell.long else _longest_word(cell.text) for cell in column)

    table = columns[:1]
    for column in columns[1:]:
        if len(table) > 1 and sum(map(width, [*table, column])) > _PAGE_WIDTH:
            yield table
            table = columns[:1]
        table.append(column)
    yield table


def _cell(value: Any, pattern: str | None, peak: float) -> _Cell:
    if value is None or value != value:
        return _Cell(NOT_MEASURED, True)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _Cell(str(value), False)
    pattern = pattern or ("{:,}" if isinstance(value, int) else "{:,.3f}")
    return _Cell(pattern.format(value), True, (max(value, 0) / peak) ** 0.5 if peak else 0.0)


def _data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


class Page:
    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self.answers: list[Answer] = []
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def section(self, title: str, note: str = "") -> None:
        self._add("section", title=title)
        if note:
            self.text(note)

    def answer(self, answer: Answer) -> None:
        """What the reader came for. It stands above all else."""
        self.answers.append(answer)

    def text(self, text: str) -> None:
        self._add("text", text=text)

    def notes(self, notes: Iterable[str]) -> None:
        if lines := list(notes):
            self._add("notes", lines=lines)

    def figures(self, figures: Mapping[str, str]) -> None:
        """Headline numbers. A second line in a value is set small."""
        self._add("figures", figures=[(label, *str(value).partition("\n")[::2]) for label, value in figures.items()])

    def table(
        self,
        frame: "pd.DataFrame",
        formats: Mapping[str, str] | None = None,
        index: bool = False,
        heat: bool = False,
        title: str = "",
    ) -> None:
        """With `heat`, larger numbers are shaded darker."""
        peak = float(np.nanmax(frame.select_dtypes("number").to_numpy(float), initial=0)) if heat else 0.0
        header = [str(name) for name in frame.columns]
        columns = [
            [_cell(value, (formats or {}).get(name), peak) for value in column.tolist()]
            for name, (_, column) in zip(header, frame.items(), strict=True)
        ]
        if index:
            header.insert(0, str(frame.index.name or ""))
            columns.insert(0, [_Cell(str(name), False) for name in frame.index])
        heads = [_Cell(name, any(cell.number for cell in cells)) for name, cells in zip(header, columns, strict=True)]
        for place, part in enumerate(_printable([[head, *cells] for head, cells in zip(heads, columns, strict=True)])):
            top, *rows = zip(*part, strict=True)
            self._add("table", title=f"{title}, continued" if title and place else title, header=top, rows=rows)

    def _plot(self, title: str, svg: bytes, legend: Iterable[tuple[str, plots.Pen]] = ()) -> None:
        self._add("plot", title=title, legend=list(legend), source=_data_uri(svg, "svg+xml"))

    def lines(
        self,
        series: Mapping[str, tuple[ArrayLike, ArrayLike]],
        title: str,
        xlabel: str = "",
        ylabel: str = "",
        marks: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """`marks` puts a dot on the lines that it names."""
        legend = zip(series, plots.pens(), strict=False)
        self._plot(title, plots.lines(series, xlabel, ylabel, marks or {}), legend)

    def bars(self, values: Mapping[str, float], title: str, fmt: str = "{:,.0f}") -> None:
        self._plot(title, plots.bars(values, fmt))

    def histogram(self, values: ArrayLike, title: str, xlabel: str = "") -> None:
        self._plot(title, plots.histogram(values, xlabel))

    def scatter(
        self, xs: ArrayLike, ys: ArrayLike, title: str, xlabel: str = "", ylabel: str = "", diagonal: bool = False
    ) -> None:
        self._plot(title, plots.scatter(xs, ys, xlabel, ylabel, diagonal))

    def gallery(self, pictures: Iterable[Picture], title: str = "", wide: bool = False) -> None:
        """`wide` pictures are larger, and keep their shape."""
        if shown := [(_data_uri(jpeg, "jpeg"), caption) for jpeg, caption in pictures]:
            self._add("gallery", title=title, pictures=shown, wide=wide)

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("nodule_data.evaluation.report", ""), autoescape=True, trim_blocks=True
        )
        return templates.get_template("page.html").render(page=self, blocks=self._blocks)

    def save(self, path: StrPath) -> None:
        write_file(path, self.html().encode(errors="replace"))  # a file name may not be valid Unicode
