"""Run the line on one source, and sum up its plates."""

import dataclasses
import logging
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nodule_data.inference.predictor import Predictor
from nodule_data.line.engine import Line
from nodule_data.line.grader import Grader, Result
from nodule_data.line.intake import Intake
from nodule_data.line.line_file import read_line_file
from nodule_data.line.log import LineLog, default_log
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.callback import Callback
from nodule_data.line.outputs.output import Output
from nodule_data.line.plate import OUTCOMES, Plate, describe_totals
from nodule_data.line.sources.find import Sources
from nodule_data.system.output import StrPath

logger = logging.getLogger(__name__)

RECENT_PLATES = 1000  # what an endless source's result lists; the log has them all


@dataclass
class Inspection(Output):
    plates: deque[Plate] | list[Plate]
    grades: dict[str, int] = field(default_factory=lambda: dict.fromkeys(OUTCOMES, 0))
    doubtful: int = 0
    kept: int = 0  # of the doubtful plates
    skipped: int = 0  # live frames that came while the model was busy
    repeated: int = 0  # frames that showed the same picture as the one before
    already_logged: int = 0  # files of a watched folder that were skipped, since the log has their plates
    log: str | None = None
    keep: str | None = None
    _latencies: Counter[float] = field(default_factory=Counter, repr=False)

    def send(self, result: Result) -> None:
        plate = result.plate
        self.plates.append(plate)
        self.grades[plate.grade] += 1
        self.doubtful += plate.doubtful
        self.kept += plate.kept is not None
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
        names = ("latency_ms", "grades", "doubtful", "kept", "skipped", "repeated", "already_logged", "log", "keep")
        return {"plates": list(self.plates), **{name: getattr(self, name) for name in names}}

    def text(self) -> str:
        lines = [describe_totals(self.grades)]
        if self._latencies:
            lines.append("Latency: median {median} ms, 99th percentile {p99} ms".format(**self.latency_ms))
        if self.skipped:
            lines.append(f"Live frames skipped: {self.skipped:,}")
        if self.repeated:
            lines.append(f"Frames that repeated the one before: {self.repeated:,}")
        if self.already_logged:
            lines.append(f"Pictures skipped, since the log already has them: {self.already_logged:,}")
        if self.doubtful:
            lines.append(f"Doubtful: {self.doubtful:,}{self._where_kept()}")
        return "\n".join(lines + ([f"Log: {self.log}"] if self.log else []))

    def _where_kept(self) -> str:
        if not self.keep:
            return ". Pass --keep DIR to collect them for labelling"
        if self.kept == self.doubtful:
            return f", kept in {self.keep}"
        return f", of which {self.doubtful - self.kept:,} not kept: {self.keep} is full or cannot be written"


def inspect(
    model: StrPath | Predictor | None = None,
    source: Sources | None = None,
    options: LineOptions | None = None,
    *,
    on_plate: Callable[[Plate], None] | None = None,
    stop: threading.Event | None = None,
    **changes: Any,
) -> Inspection:
    """Grade images, a folder, a watched folder, a video, a camera, or the pictures that an iterator gives.

    Any field of `LineOptions` may also be given as a keyword. A watched folder or a camera runs until `limit` plates,
    `stop` or Ctrl-C, and is always logged. With `on_plate`, which is handed each plate at once, or with such a
    source, the result lists only the latest plates. The line file, `line`, may name the model and the source.
    """
    options = dataclasses.replace(options or LineOptions(), **changes)
    setup = read_line_file(options.line)
    intake = Intake(source, options, setup)
    grader = Grader(model, options, setup)
    log = options.log or setup.log or (default_log() if intake.endless or setup.output else None)
    result = Inspection(
        deque(maxlen=RECENT_PLATES) if intake.endless or on_plate else [], log=str(log) if log else None
    )
    outputs: list[Output] = [result]
    if on_plate:
        outputs.append(Callback(lambda graded: on_plate(graded.plate)))
    with LineLog(log) if log else nullcontext() as logbook:
        line = Line(intake, grader, options, logbook, outputs)
        if intake.endless:
            logger.info("Running until Ctrl-C. Logging to %s.", log)
        line.run(stop or threading.Event())
    result.keep = str(line.doubtful.path) if line.doubtful else None
    result.skipped, result.repeated, result.already_logged = intake.skipped, intake.repeated, intake.already_logged
    return result
