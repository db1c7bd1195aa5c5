"""The audit as one self-contained HTML page."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pandas as pd

from nodule_data.curation.audit.checks import Evidence
from nodule_data.dataset.model import Sample
from nodule_data.evaluation.report.page import Page, Picture
from nodule_data.evaluation.report.thumbnails import ERROR, Mark, Request, thumbnails
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

if TYPE_CHECKING:
    from nodule_data.curation.audit.result import Audit

_LISTED, _PICTURED = 12, 6  # findings of each kind
_MAX_BARS, _MAX_MAPS = 40, 11
_HEAT_CELLS, _HEAT_PIXELS = 32, 192


def write_report(audit: "Audit", path: StrPath) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise NoduleError(f"{path}: the report is a web page. Give a name that ends in .html.")
    dataset, summary = audit.dataset, audit.summary()
    page = Page("Dataset audit", ", ".join(Path(source).name for source in dataset.sources))
    splits = ", ".join(f"{count:,} {name}" for name, count in summary["splits"].items())
    page.figures(
        {
            "Labelled images": f"{summary['images']:,}\n{splits}",
            "Without defects": f"{summary['good']:,}",
            "Boxes": f"{summary['boxes']:,}",
            "Classes": f"{len(dataset.classes):,}",
            "Errors": f"{summary['errors']:,}",
            "Warnings": f"{summary['warnings']:,}",
        }
    )
    kinds = defaultdict(list)
    for item in audit.evidence:
        kinds[item.finding.severity, item.finding.code].append(item)
    page.section("Findings", "" if kinds else "Nothing is wrong.")
    if kinds:
        rows = [(code, severity, len(items)) for (severity, code), items in kinds.items()]
        page.table(pd.DataFrame(rows, columns=["finding", "severity", "count"]))
    if dataset.box_count:
        _statistics(page, audit)
    for (severity, code), items in kinds.items():
        more = f"The first {_LISTED} are listed; `audit --json` lists all." if len(items) > _LISTED else ""
        page.section(f"{code} ({severity}, {len(items):,})", more)
        page.notes(f"{item.finding.file}: {item.finding.message}" for item in items[:_LISTED])
        page.gallery(picture for item in items[:_PICTURED] for picture in _pictures(item, audit))
    page.save(path)


def _pictures(item: Evidence, audit: "Audit") -> list[Picture]:
    requests: list[Request]
    if item.boxes:
        marks = [Mark(box.xyxy, ERROR) for box in item.boxes]
        requests = [(item.samples[0], marks, item.boxes[0].xyxy)]
    else:
        requests = [(sample, [Mark(box.xyxy) for box in sample.boxes], None) for sample in item.samples]
    try:
        drawn = thumbnails(requests, audit.dataset.intensity)
    except NoduleError:  # it has an unreadable-image finding of its own
        return []
    return [Picture(jpeg, _caption(sample)) for jpeg, sample in zip(drawn, item.samples, strict=True)]


def _caption(sample: Sample) -> str:
    return f"{sample.name.rpartition('/')[2]} ({sample.split})"


def _statistics(page: Page, audit: "Audit") -> None:
    samples = [sample for sample in audit.dataset.samples if sample.labelled]
    counts = np.array([len(sample.boxes) for sample in samples])
    xyxy: np.ndarray = np.fromiter((box.xyxy for sample in samples for box in sample.boxes), np.dtype((np.float32, 4)))
    numbers = {label: number for number, label in enumerate(audit.dataset.classes)}
    labels = np.fromiter((numbers[box.label] for sample in samples for box in sample.boxes), np.int32)
    table = audit.class_table()
    totals = table.sum(axis=1).sort_values(ascending=False)

    page.section("Classes")
    page.bars(totals.head(_MAX_BARS).to_dict(), "Boxes of each class")
    if len(table.columns) > 1:
        page.table(table, index=True, title="Boxes in each split")
    page.section("Size and density")
    widths, heights = (xyxy[:, 2:] - xyxy[:, :2]).T
    page.histogram(np.sqrt(widths * heights), "Box size", "square root of the area, px")
    page.scatter(widths, heights, "Box shape", "width, px", "height, px", diagonal=True)
    page.histogram(counts, "Density", "boxes in an image")

    page.section("Position", "Where box centres lie in the image. Brighter is more.")
    sizes = np.repeat([(sample.width, sample.height) for sample in samples], counts, axis=0)
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 / sizes
    shown = totals.index[totals > 0][:_MAX_MAPS] if len(totals) > 1 else []
    maps = [("all classes", centres), *((label, centres[labels == numbers[label]]) for label in shown)]
    page.gallery(Picture(_heat_map(points), f"{label} ({len(points):,})") for label, points in maps)


def _heat_map(points: np.ndarray) -> bytes:
    cells = np.histogram2d(points[:, 1], points[:, 0], _HEAT_CELLS, ((0, 1), (0, 1)))[0]
    smooth = cv2.resize(cv2.GaussianBlur(cells, (0, 0), 1), (_HEAT_PIXELS, _HEAT_PIXELS))
    coloured = cv2.applyColorMap((smooth * (255 / smooth.max())).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return bytes(cv2.imencode(".jpg", coloured)[1])
