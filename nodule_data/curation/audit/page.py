"""The audit as one self-contained HTML page."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from nodule_data.curation.audit.advice import advice_on
from nodule_data.curation.audit.checks import Evidence, class_counts
from nodule_data.curation.audit.copies import COPY_CODES, describe
from nodule_data.curation.audit.result import Audit
from nodule_data.dataset.model import IGNORED, UNSPLIT, Box, Sample
from nodule_data.evaluation.answer import Answer
from nodule_data.evaluation.report.page import Page, Picture
from nodule_data.evaluation.report.thumbnails import ERROR, Mark, Request, thumbnails
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

Kinds = dict[tuple[str, str], list[Evidence]]  # by severity and code

_PICTURED, _PICTURED_FAMILIES = 6, 3  # of each kind; all are named
_MAX_BARS, _MAX_MAPS = 40, 11
_HEAT_CELLS, _HEAT_PIXELS = 32, 192


def write_report(audit: Audit, path: StrPath) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise NoduleError(f"{path}: the report is a web page. Give a name that ends in .html.")
    dataset, summary = audit.dataset, audit.summary()
    page = Page("Dataset audit", ", ".join(Path(source).name for source in dataset.sources))
    splits = ", ".join(f"{count:,} {name}" for name, count in summary["splits"].items() if name != UNSPLIT)
    copies = f"and {audit.copy_count:,} {'copies' if audit.copy_count > 1 else 'copy'}" if audit.copy_count else ""
    page.figures(
        {
            "Labelled images": f"{summary['images']:,}\n{splits}",
            "Without defects": f"{summary['good']:,}",
            "Boxes": f"{summary['boxes']:,}",
            "Classes": f"{len(dataset.classes):,}",
            "Errors": f"{summary['errors']:,}",
            "Warnings": f"{summary['warnings'] - audit.copy_count:,}\n{copies}",
        }
    )
    kinds: Kinds = defaultdict(list)
    for item in audit.evidence:
        if item.finding.code not in COPY_CODES:
            kinds[item.finding.severity, item.finding.code].append(item)
    page.answer(_answer(audit, kinds))
    for (severity, code), items in kinds.items():
        page.section(f"{advice_on(code).title}: {code} ({severity}, {len(items):,})", advice_on(code).remedy)
        page.gallery(picture for item in items[:_PICTURED] for picture in _pictures(item.samples, item.boxes, audit))
        _files(page, items)
    if audit.families:
        _copies(page, audit)
    if any(class_counts(dataset).values()):
        _statistics(page, audit)
    page.save(path)


def _answer(audit: Audit, kinds: Kinds) -> Answer:
    lines = [
        f"{advice_on(code).title}: {len(items):,} ({severity}). {advice_on(code).remedy}"
        for (severity, code), items in kinds.items()
        if severity != "info"
    ]
    doubts = bool(lines) or any(family.labels_differ for family in audit.families)
    lines += describe(audit.families)
    if audit.count("error"):
        return Answer("no", "Fix the errors before you trust a score on this data.", tuple(lines), "", "")
    if not any(class_counts(audit.dataset).values()):
        headline = "This data has no labelled defect, so no model can be trained on it."
        return Answer("unsure", headline, tuple(lines), "", "")
    if doubts:
        return Answer("unsure", "This data can be used. Look at the warnings first.", tuple(lines), "", "")
    return Answer("yes", "The audit found nothing to fix.", tuple(lines), "train on it", "nodule-data train DATA")


def _files(page: Page, items: list[Evidence]) -> None:
    """Every file, with a message that several share given once."""
    by_message: dict[str, list[str]] = defaultdict(list)
    for item in items:
        by_message[item.finding.message] += [s.name for s in item.samples] if item.label else [item.finding.file]
    page.table(pd.DataFrame({"Files": map(", ".join, by_message.values()), "Finding": list(by_message)}))


def _copies(page: Page, audit: Audit) -> None:
    page.section(f"Copies ({len(audit.families):,})", " ".join(describe(audit.families)))
    for family in audit.families[:_PICTURED_FAMILIES]:
        page.gallery(_pictures(family.samples[:_PICTURED], (), audit))
    rows = [
        (
            family.samples[0].name,
            family.copies + (", with different labels" if family.labels_differ else ""),
            ", ".join(sample.name for sample in family.samples[1:]),
        )
        for family in audit.families
    ]
    page.table(pd.DataFrame(rows, columns=["Photograph", "Has", "Files"]))


def _pictures(samples: Sequence[Sample], boxes: Sequence[Box], audit: Audit) -> list[Picture]:
    """A close view of `boxes` on the first image, or without any, all the images whole."""
    requests: list[Request]
    if boxes:
        requests = [(samples[0], [Mark(box.xyxy, ERROR) for box in boxes], boxes[0].xyxy)]
    else:
        requests = [(sample, [Mark(box.xyxy) for box in sample.boxes], None) for sample in samples]
    try:
        drawn = thumbnails(requests, audit.dataset.intensity)
    except NoduleError:  # it has an unreadable-image finding of its own
        return []
    return [Picture(jpeg, _caption(sample)) for jpeg, sample in zip(drawn, samples, strict=False)]


def _caption(sample: Sample) -> str:
    name = sample.name.rpartition("/")[2]
    return name if sample.split == UNSPLIT else f"{name} ({sample.split})"


def _statistics(page: Page, audit: Audit) -> None:
    samples = [sample for sample in audit.dataset.samples if sample.labelled]
    defects = [[box for box in sample.boxes if box.label != IGNORED] for sample in samples]
    counts = np.array(list(map(len, defects)))
    xyxy: np.ndarray = np.fromiter((box.xyxy for boxes in defects for box in boxes), np.dtype((np.float32, 4)))
    numbers = {label: number for number, label in enumerate(audit.dataset.classes)}
    labels = np.fromiter((numbers[box.label] for boxes in defects for box in boxes), np.int32)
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
