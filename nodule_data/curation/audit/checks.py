"""Checks on labels. They read no pixels. A new check is a function and a row in `CHECKS`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from nodule_data.dataset.geometry import box_iou
from nodule_data.dataset.model import IGNORED, SPLIT_ORDER, Box, Dataset, Sample
from nodule_data.system.findings import Finding, Severity
from nodule_data.system.plurals import counted

_SAME_BOX_IOU = 0.9
_RARE_BOXES, _RARE_SHARE = 10, 0.01  # too few to learn or to score; or this share of the commonest class
_NAME_LIKENESS = 0.8
_MAX_NAMES = 2000  # comparing class names is quadratic
_LOST_SIDE, _LOST_ASPECT = 2, 100  # Ultralytics' augmentation discards such boxes


class Evidence(NamedTuple):
    """A finding, and what to show for it."""

    finding: Finding
    samples: tuple[Sample, ...] = ()
    boxes: tuple[Box, ...] = ()  # on the first sample
    label: str | None = None  # a class that may be wrong. `samples` are then all the images that have it


class _Subject(NamedTuple):
    dataset: Dataset
    imgsz: int
    counts: dict[str, Counter[str]]  # boxes of each class in each split
    totals: Counter[str]
    holders: dict[str, list[Sample]]  # the images that have each class


def _on(sample: Sample, code: str, message: str, *boxes: Box, severity: Severity = "warning") -> Evidence:
    return Evidence(Finding(code, severity, sample.name, message), (sample,), boxes)


def _on_class(subject: _Subject, label: str, code: str, message: str) -> Evidence:
    sample = subject.holders[label][0]
    return _on(sample, code, message, next(box for box in sample.boxes if box.label == label))


def _on_doubtful_class(subject: _Subject, label: str, code: str, message: str) -> Evidence:
    samples = subject.holders[label]
    where = "this file" if len(samples) == 1 else f"this file and {len(samples) - 1:,} more"
    evidence = _on_class(subject, label, code, f"{message} It is in {where}.")
    return evidence._replace(samples=tuple(samples), label=label)


def _defects(sample: Sample) -> list[Box]:
    return [box for box in sample.boxes if box.label != IGNORED]


def _named(box: Box) -> str:
    return f"shape {box.id + 1} ({box.label})" if box.id >= 0 else f"a {box.label} box"


def _duplicate_boxes(subject: _Subject) -> Iterator[Evidence]:
    for sample in subject.dataset.samples:
        boxes = sorted(_defects(sample), key=lambda box: box.xyxy)
        repeats: set[int] = set()  # each is named once, however many lie on top of each other
        for position, box in enumerate(boxes):
            x0, y0, x1, y1 = box.xyxy
            reach, slack = x0 + (x1 - x0) * (1 - _SAME_BOX_IOU), (y1 - y0) * (1 / _SAME_BOX_IOU - 1)
            later = position + 1
            while later < len(boxes) and position not in repeats and (other := boxes[later]).xyxy[0] <= reach:
                if (
                    abs(other.xyxy[1] - y0) <= slack
                    and later not in repeats
                    and box_iou(box.xyxy, other.xyxy) >= _SAME_BOX_IOU
                ):
                    repeats.add(later)
                    first, second = sorted((box, other), key=lambda box: box.id)
                    same = box.label == other.label
                    remedy = "Delete one." if same else "Delete the one with the wrong class."
                    message = f"{_named(second)} repeats {_named(first)}. {remedy}"
                    yield _on(sample, "duplicate-box" if same else "conflicting-box", message, first, second)
                later += 1


def _lost_boxes(subject: _Subject) -> Iterator[Evidence]:
    for sample in subject.dataset.samples:
        limit = _LOST_SIDE * max(sample.width, sample.height) / subject.imgsz
        small, thin = [], []
        for box in _defects(sample):
            x0, y0, x1, y1 = box.xyxy
            width, height = x1 - x0, y1 - y0
            if width <= limit or height <= limit:
                small.append(box)
            elif width >= _LOST_ASPECT * height or height >= _LOST_ASPECT * width:
                thin.append(box)
        if small:
            message = (
                f"{len(small)} of its {counted(len(sample.boxes), 'box')} would shrink to {_LOST_SIDE} px or less "
                f"at input size {subject.imgsz}, too small to learn. Use tiles or a larger --imgsz."
            )
            yield _on(sample, "small-box", message, *small)
        if thin:
            message = (
                f"has {counted(len(thin), 'box')} {_LOST_ASPECT} times as long as wide or more, "
                "which stock augmentation discards. Use tiles, or draw them in parts."
            )
            yield _on(sample, "thin-box", message, *thin)


def _similar_classes(subject: _Subject) -> Iterator[Evidence]:
    """Names that differ only in their numbers (`type1`, `type2`) are meant to differ."""
    commoner: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for label, count in subject.totals.most_common(_MAX_NAMES):
        key, known = re.sub(r"[\W_]", "", label.casefold()), commoner[tuple(re.findall(r"\d+", label))]
        swapped = (key[:i] + key[i + 1] + key[i] + key[i + 2 :] for i in range(len(key) - 1))
        for match in get_close_matches(key, known, 1, _NAME_LIKENESS) or [k for k in swapped if k in known][:1]:
            other = known[match]
            message = (
                f"class {label!r} ({counted(count, 'box')}) looks like {other!r} ({subject.totals[other]:,}). "
                f'If they are one class, pass --rename "{label}={other}".'
            )
            yield _on_doubtful_class(subject, label, "similar-class", message)
        known.setdefault(key, label)


def _rare_classes(subject: _Subject) -> Iterator[Evidence]:
    commonest = max(subject.totals.values(), default=0)
    for label in subject.dataset.classes:
        count = subject.totals[label]
        if not count:
            yield Evidence(Finding("unused-class", "info", label, "is in the class list, but no box has it."))
        elif count < max(_RARE_BOXES, _RARE_SHARE * commonest):
            message = f"class {label!r} has only {counted(count, 'box')}. Label more, or merge it with --rename."
            yield _on_doubtful_class(subject, label, "rare-class", message)


def _absent_classes(subject: _Subject) -> Iterator[Evidence]:
    for split in (split for split in SPLIT_ORDER if split in subject.counts):
        for label in subject.totals:
            if not subject.counts[split][label]:
                cost = "learnt" if split == "train" else "scored there"
                message = f"class {label!r} has no box in {split}, so it cannot be {cost}. Label more, or split again."
                yield _on_class(subject, label, "absent-class", message)


def _unlabelled(subject: _Subject) -> Iterator[Evidence]:
    message = "has no annotation, so it is not used. Label it; if it shows no defect, pass --unlabelled good."
    return (_on(sample, "unlabelled", message) for sample in subject.dataset.samples if not sample.labelled)


CHECKS: tuple[Callable[[_Subject], Iterator[Evidence]], ...] = (
    _duplicate_boxes,
    _lost_boxes,
    _similar_classes,
    _rare_classes,
    _absent_classes,
    _unlabelled,
)


def class_counts(dataset: Dataset) -> dict[str, Counter[str]]:
    """For each split with labelled images, its boxes by class."""
    labels: dict[str, list[str]] = defaultdict(list)
    for sample in dataset.samples:
        if sample.labelled:
            labels[sample.split] += [box.label for box in sample.boxes if box.label != IGNORED]
    return {split: Counter(labels[split]) for split in dataset.splits if split in labels}


def check_labels(dataset: Dataset, imgsz: int = 640) -> list[Evidence]:
    counts = class_counts(dataset)
    holders = defaultdict(list)
    for sample in dataset.samples:
        for label in {box.label for box in sample.boxes}:
            holders[label].append(sample)
    subject = _Subject(dataset, imgsz, counts, sum(counts.values(), Counter()), holders)
    return [evidence for check in CHECKS for evidence in check(subject)]


def label_findings(dataset: Dataset, imgsz: int = 640) -> list[Finding]:
    return [evidence.finding for evidence in check_labels(dataset, imgsz)]
