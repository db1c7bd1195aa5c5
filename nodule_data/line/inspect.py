"""Count and grade the plates of one source."""

import dataclasses
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.grades import Grades, parse_grades
from nodule_data.inference.detector import Detector
from nodule_data.inference.runtimes import Device, load_exported
from nodule_data.line.engine import Line
from nodule_data.line.log import OUTCOMES, LineLog, Plate, check_csv, default_log, describe_totals
from nodule_data.line.sources.source import Sources, find_source
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

logger = logging.getLogger(__name__)

RECENT_PLATES = 1000  # what an endless source's result lists; the log has them all


@dataclass
class Inspection:
    plates: deque[Plate] | list[Plate]
    grades: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    doubtful: int = 0
    skipped: int = 0  # live frames that came while the model was busy
    log: str | None = None
    keep: str | None = None
    _latencies: Counter[float] = field(default_factory=Counter, repr=False)

    def add(self, plate: Plate) -> None:
        self.plates.append(plate)
        self.grades[plate.grade] += 1
        self.doubtful += plate.doubtful
        if plate.latency_ms is not None:
            self._latencies[float(f"{plate.latency_ms:.3g}")] += 1  # three digits, so that the tally stays small

    @property
    def latency_ms(self) -> dict[str, float | None]:
        """From decoded frame to grade."""
        if not self._latencies:
            return {"median": None, "p99": None}
        values, weights = list(self._latencies), list(self._latencies.values())
        median, p99 = np.percentile(values, [50, 99], weights=weights, method="inverted_cdf").tolist()
        return {"median": median, "p99": p99}

    def summary(self) -> dict[str, Any]:
        rest = {name: getattr(self, name) for name in ("latency_ms", "grades", "doubtful", "skipped", "log", "keep")}
        return {"plates": list(self.plates), **rest}

    def text(self) -> str:
        lines = [describe_totals(self.grades)]
        if self._latencies:
            lines.append("Latency: median {median} ms, 99th percentile {p99} ms".format(**self.latency_ms))
        if self.skipped:
            lines.append(f"Live frames skipped: {self.skipped:,}")
        if self.doubtful:
            where = f", kept in {self.keep}" if self.keep else ". Pass --keep DIR to collect them for labelling"
            lines.append(f"Doubtful: {self.doubtful:,}{where}")
        return "\n".join(lines + ([f"Log: {self.log}"] if self.log else []))


def with_grades(detector: Detector, grades: Grades | Iterable[str] | None) -> Detector:
    """The same detector with other limits: a `Grades`, or texts as `--grades` takes them."""
    if not isinstance(grades, Grades):
        grades = parse_grades([grades] if isinstance(grades, str) else grades or (), detector.card.grades)
    grades.check_classes(detector.card.classes)
    return dataclasses.replace(detector, card=replace(detector.card, grades=grades))


def open_detector(
    model: StrPath | Detector, device: Device, grades: Grades | Iterable[str] | None
) -> tuple[Detector, str]:
    """The detector, and its name for the log."""
    if isinstance(model, Detector):
        return with_grades(model, grades), str(model.card.about.get("model", ""))
    return with_grades(load_exported(model, device), grades), str(model)


def inspect(
    model: StrPath | Detector,
    source: Sources,
    *,
    watch: bool = False,
    conf: float | None = None,
    iou: float | None = None,
    grades: Grades | Iterable[str] | None = None,
    log: StrPath | None = None,
    csv: StrPath | None = None,
    annotated: StrPath | None = None,
    keep: StrPath | None = None,
    every: float = 0,
    limit: int | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    on_plate: Callable[[Plate], None] | None = None,
    stop: threading.Event | None = None,
) -> Inspection:
    """Grade images, a folder, a watched folder, a video, a camera number or a stream's address.

    A watched folder or a camera runs until `limit` plates, `stop` or Ctrl-C, and is always logged. With `on_plate`,
    which is handed each plate at once, or with such a source, the result lists only the latest plates.
    """
    for name, value in (("--conf", conf), ("--iou", iou)):
        if value is not None and not 0 < value <= 1:
            raise NoduleError(f"{name} {value}: give a number above 0 and at most 1.")
    found = find_source(source, watch)
    if csv:
        check_csv(csv, overwrite)
    detector, name = open_detector(model, device, grades)
    log = log or (default_log() if found.endless else None)
    stop, began = stop or threading.Event(), time.time()
    with ExitStack() as stack:
        logbook = stack.enter_context(LineLog(log)) if log or csv else None
        line = Line(detector, name, logbook, keep, annotated)
        line.check_folders(found.folders)
        result = Inspection(deque(maxlen=RECENT_PLATES) if found.endless or on_plate else [])
        result.log, result.keep = (path and str(path) for path in (log, line.keep))  # type: ignore[assignment]
        frames = stack.enter_context(closing(found.frames(detector.card, stop, every, logbook)))
        if found.endless:
            logger.info("Running until Ctrl-C. Logging to %s.", log)
        try:
            for frame in islice(frames, limit):
                plate = line.process(frame, conf, iou).plate
                result.add(plate)
                result.skipped += frame.skipped
                if on_plate:
                    on_plate(plate)
                if stop.is_set():
                    break
        except KeyboardInterrupt:
            if not found.endless:  # part of a folder must not pass for the whole
                raise
        if csv and logbook:
            logbook.export_csv(csv, began)
    return result
