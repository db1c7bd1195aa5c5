"""Small plots as SVG. Text stays text, so the browser's fonts draw labels in any script."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nodule-data",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
}
_COLOUR = "#2882c8"
_MAX_POINTS = 2000
_MAX_LABEL = 28


class Pen(NamedTuple):
    colour: str
    dashes: tuple[int, ...]


def pens() -> Iterator[Pen]:
    """How each line is drawn. The page sets the legend as text, which has room for any number of long names."""
    from matplotlib.colors import TABLEAU_COLORS

    return cycle(Pen(str(colour), dashes) for dashes in ((), (4, 2), (1, 1)) for colour in TABLEAU_COLORS.values())


def _short(label: str) -> str:
    text = re.sub(r"[\x00-\x1f]", " ", str(label))  # XML forbids control characters
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL // 2]}…{text[1 - _MAX_LABEL // 2 :]}"


@contextmanager
def _axes(svg: io.BytesIO, xlabel: str = "", ylabel: str = "", height: float = 3.2) -> "Iterator[Axes]":
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((5.4, height), layout="tight")
        yield figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
        figure.savefig(svg, format="svg", metadata={"Date": None})


def lines(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    xlabel: str,
    ylabel: str,
    marks: Mapping[str, tuple[float, float]],
) -> bytes:
    with _axes(svg := io.BytesIO(), xlabel, ylabel) as axes:
        for (name, (xs, ys)), (colour, dashes) in zip(series.items(), pens(), strict=False):
            axes.plot(xs, ys, color=colour, dashes=dashes, marker="o" if np.size(xs) == 1 else "")
            if name in marks:
                axes.plot(*marks[name], "o", color=colour)
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
        axes.grid(color="#e9edf1")
    return svg.getvalue()


def bars(values: Mapping[str, float], fmt: str) -> bytes:
    with _axes(svg := io.BytesIO(), height=0.5 + 0.27 * max(len(values), 1)) as axes:
        drawn = axes.barh(range(len(values)), list(values.values()), color=_COLOUR)
        axes.bar_label(drawn, [fmt.format(value) for value in values.values()], padding=3)
        axes.set_yticks(range(len(values)), [_short(label) for label in values])
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        axes.margins(x=0.15)
        axes.invert_yaxis()
    return svg.getvalue()


def histogram(values: ArrayLike, xlabel: str) -> bytes:
    with _axes(svg := io.BytesIO(), xlabel, "count") as axes:
        axes.stairs(*np.histogram(np.asarray(values, float), 30), fill=True, color=_COLOUR)
    return svg.getvalue()


def scatter(xs: ArrayLike, ys: ArrayLike, xlabel: str, ylabel: str, diagonal: bool) -> bytes:
    points = np.column_stack([np.asarray(xs, float), np.asarray(ys, float)])
    points = points[:: 1 + len(points) // _MAX_POINTS]
    with _axes(svg := io.BytesIO(), xlabel, ylabel) as axes:
        if diagonal:
            axes.axline((0, 0), slope=1, color="#aab3be", linewidth=1, zorder=0)
        axes.scatter(points[:, 0], points[:, 1], s=14, color=_COLOUR, alpha=0.55, linewidths=0)
    return svg.getvalue()
