"""`log --report`: a line log as one page. SQLite adds up the rows, a period at a time, from its index."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from nodule_data.evaluation.report.page import Page
from nodule_data.line.log import PERIOD, LineLog, default_log, period_of
from nodule_data.line.plate import ERROR, OUTCOMES
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, check_file
from nodule_data.system.plurals import counted

_POINTS = 60  # in a chart, at most
_LEAST_IN_POINT = 25  # plates, on average
_SAMPLED = 2000  # plates whose defects are placed
_ZONES = 6  # along each side of the plate
_SHIFT_HOURS = (6, 14, 22)  # if no station has started a shift
_SIGMA_PER_RANGE = 1 / 1.128  # for the differences between neighbours
_SUMS = {
    "Plates": "count(*)",
    **{grade: f"count(*) FILTER (WHERE grade = '{grade}')" for grade in OUTCOMES},
    "Doubtful": "total(doubtful)",
    "defects": "total(count)",
}
_NEWER_SUMS = {  # a log of version 1 lacks their columns
    "Overridden": "count(override)",
    "pictures": "count(brightness)",
    "brightness": "total(brightness)",
    "sharpness": "total(sharpness)",
}


def write_log_report(
    path: StrPath | None, out: StrPath, since: datetime | None = None, until: datetime | None = None
) -> None:
    check_file(out, True, "an HTML page", lambda file: file.suffix.lower() in (".html", ".htm"))
    period = period_of(since, until)
    with LineLog(path or default_log(), create=False) as logbook:
        ends = (f"SELECT {end}(time) FROM plates WHERE {PERIOD}" for end in ("min", "max"))
        times = [time for sql in ends for (time,) in logbook.query(sql, *period) if time is not None]
        if not times:
            raise NoduleError(f"{logbook.path}: has no plates in that time, so there is nothing to report.")
        _page(logbook, min(times), max(times) + 0.001).save(out)


def _page(logbook: LineLog, start: float, end: float) -> Page:
    first = datetime.fromtimestamp(start).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [first + timedelta(days=number) for number in range((datetime.fromtimestamp(end) - first).days + 1)]
    midnights = [day.timestamp() for day in days]
    started = [time for (time,) in logbook.query("SELECT start FROM shifts ORDER BY 1")]
    shifts = started if len(started) > 1 else [day.replace(hour=h).timestamp() for day in days for h in _SHIFT_HOURS]
    steps = np.linspace(start, end, _POINTS + 1)
    sums = _sums(logbook, sorted({start, end, *(time for time in (*midnights, *shifts, *steps) if start < time < end)}))
    total = sums.sum()

    page = Page("Line report", f"{logbook.path}, from {_when(start)} to {_when(end)}")
    page.figures(
        {"Plates": f"{total.Plates:,.0f}", "Yield": f"{total.Good / total.Plates:.1%}"}
        | {name: f"{total[name]:,.0f}" for name in (*OUTCOMES, "Doubtful", "Overridden")}
    )
    page.text("Yield is the share of all plates that the line graded Good. Errors count against it. Overrides do not.")
    every = int(np.ceil(_POINTS * _LEAST_IN_POINT / total.Plates))
    _charts(page, _by(sums, steps[:-1:every]), start, end)
    _places(page, logbook, start, end)
    page.section("Days")
    _table(page, _by(sums, midnights), "%Y-%m-%d")
    page.section("Shifts", "As started in the station." if shifts is started else "From 06:00, 14:00 and 22:00.")
    _table(page, _by(sums, [start, *(time for time in shifts if time > start)]), "%Y-%m-%d %H:%M")
    return page


def _sums(logbook: LineLog, edges: Sequence[float]) -> pd.DataFrame:
    """A row for each period between two edges, under its start."""
    columns = _SUMS | (_NEWER_SUMS if logbook.has_column("defects") else dict.fromkeys(_NEWER_SUMS, "0"))
    sql = f"SELECT {', '.join(columns.values())} FROM plates WHERE {PERIOD}"
    rows = [np.sum(list(map(tuple, logbook.query(sql, *period))), axis=0) for period in pairwise(edges)]
    return pd.DataFrame(rows, index=edges[:-1], columns=list(columns))


def _by(sums: pd.DataFrame, starts: Sequence[float] | np.ndarray) -> pd.DataFrame:
    grouped = sums.groupby(np.asarray(starts)[np.searchsorted(starts, sums.index, "right") - 1]).sum()
    return grouped[grouped.Plates > 0]


def _table(page: Page, sums: pd.DataFrame, pattern: str) -> None:
    table = sums[["Plates", *OUTCOMES, "Doubtful", "Overridden"]].astype(int)
    table.insert(0, "From", [_when(time, pattern) for time in sums.index])
    table.insert(2, "Yield", sums.Good / sums.Plates)
    table["Defects a plate"] = sums.defects / (sums.Plates - sums[ERROR])
    page.table(table, {"Yield": "{:.1%}", "Defects a plate": "{:,.2f}"})


def _charts(page: Page, sums: pd.DataFrame, start: float, end: float) -> None:
    unit, seconds = ("days", 86400) if end - start > 3 * 86400 else ("hours", 3600)
    xs, axis = (sums.index - start) / seconds, f"{unit} since {_when(start)}"

    def chart(title: str, values: pd.Series) -> None:
        known = values.dropna()
        if len(known) < 2:
            page.text(f"{title}: too few plates for a chart.")
            return
        centre, reach = known.mean(), 3 * _SIGMA_PER_RANGE * known.diff().abs().mean()
        limits = {"Mean": centre, "Upper limit": centre + reach, "Lower limit": max(centre - reach, 0)}
        lines = {name: (xs[[0, -1]], [level, level]) for name, level in limits.items()}
        page.lines({title: (xs, values)} | lines, title, axis)
        if len(outside := known.index[(known - centre).abs() > reach + 1e-9]):
            notes.append(
                f"{title}: out of limits at {len(outside)} of {len(known)} points, first at {_when(outside[0])}."
            )

    notes: list[str] = []
    page.section("Control chart", "The limits are three standard deviations, from the steps between points.")
    chart("Not Good, %", 100 * (1 - sums.Good / sums.Plates))
    chart("Defects a plate", sums.defects / (sums.Plates - sums[ERROR]))
    page.notes(notes)
    notes.clear()
    page.section(
        "Drift", "A lamp ages and a lens gets dirty. More doubtful plates mean that the model needs new labels."
    )
    chart("Brightness", sums.brightness / sums.pictures)
    chart("Sharpness", sums.sharpness / sums.pictures)
    chart("Doubtful, %", 100 * sums.Doubtful / sums.Plates)
    page.notes(notes)


def _places(page: Page, logbook: LineLog, start: float, end: float) -> None:
    page.section("Where defects fall")
    if not logbook.has_column("defects"):
        page.text("This log is from an older version, which kept no defects.")
        return
    sample = f"SELECT number FROM plates WHERE {PERIOD} AND count > 0 ORDER BY random() LIMIT {_SAMPLED}"
    rows = logbook.query(f"SELECT defects FROM plates WHERE number IN ({sample}) AND defects IS NOT NULL", start, end)
    by_camera: dict[str, list[list[float]]] = {}
    for (defects,) in rows:
        for defect in json.loads(defects):
            by_camera.setdefault(defect.get("camera", ""), []).append(defect["place"])
    page.text(f"From {counted(len(rows), 'plate')} with defects{', drawn by chance' * (len(rows) == _SAMPLED)}.")
    zones = [f"{zone / _ZONES:.0%}-{(zone + 1) / _ZONES:.0%}" for zone in range(_ZONES)]
    for camera, places in sorted(by_camera.items()):
        xs, ys = np.clip(places, 0, 1).T
        shares = np.histogram2d(ys, xs, _ZONES, [(0, 1), (0, 1)])[0] / len(places)
        table = pd.DataFrame(shares, pd.Index(zones, name="Down, across"), zones)
        page.table(table, dict.fromkeys(zones, "{:.1%}"), index=True, heat=True, title=camera)


def _when(time: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(time).strftime(pattern)
