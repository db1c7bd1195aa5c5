"""The station's worker: loads the model, reads the source and grades, all off the window's thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from PySide6.QtCore import QThread, Signal

from nodule_data.dataset.grades import Grades
from nodule_data.dataset.pixels import load_file
from nodule_data.inference.detector import Detector
from nodule_data.inference.runtimes import Device
from nodule_data.line.engine import Line, Result
from nodule_data.line.inspect import open_detector
from nodule_data.line.log import LineLog, Plate
from nodule_data.line.sources.files import Frame, stamp_of
from nodule_data.line.sources.source import Source, find_source
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)

LOWEST_CONF = 0.02  # where the slider ends
DWELL_S = 0.5  # on each image of a folder, unless `every` says otherwise
_LATE_S, _STARVED_S, _HELD_POLL_S = 0.05, 1.0, 0.02


@dataclass(frozen=True)
class Setup:
    """What the command line fixes for the whole session."""

    grades: Grades | Iterable[str] | None = None
    keep: StrPath | None = None
    every: float = 0
    device: Device = "auto"


class Feed(QThread):
    """Every plate is queued for the history, but only the newest picture is held: the window can never fall behind."""

    loaded = Signal()
    arrived = Signal()
    failed = Signal(str)

    def __init__(self, model: StrPath | Detector, source: str, watch: bool, logbook: LineLog, setup: Setup) -> None:
        super().__init__()
        self._model, self._address, self._watch, self._logbook, self._setup = model, source, watch, logbook, setup
        self.thresholds: tuple[float | None, float | None] = None, None  # confidence and IoU; None: the model's
        self.line: Line | None = None
        self.endless = False
        self.skipped = 0
        self.plates: deque[Plate] = deque()
        self.newest: deque[Result] = deque(maxlen=1)
        self.paused = False  # holds files and video; plates that arrive live are still graded and logged
        self.stepping = False  # paused, but one more picture is wanted
        self._stop = threading.Event()
        self._origin: float | None = None  # when the video began, by the monotonic clock
        self._behind: float | None = None  # since when frames have been skipped

    def stop(self) -> None:
        self._stop.set()

    def run(self) -> None:
        try:
            source = find_source(self._address, self._watch)
            setup = self._setup
            self.endless = source.endless
            detector, name = open_detector(self._model, setup.device, setup.grades)
            self.line = Line(detector, name, self._logbook, setup.keep, lowest=LOWEST_CONF)
            self.line.check_folders(source.folders)
            self.loaded.emit()
            self._grade_all(source, self.line)
        except (NoduleError, OSError) as error:
            self.failed.emit(str(error))
        except Exception as error:  # the last grade must never stay on show after the work has died
            log.exception("The station stopped.")
            self.failed.emit(f"{type(error).__name__}: {error}")

    def _grade_all(self, source: Source, line: Line) -> None:
        every = self._setup.every
        with closing(source.frames(line.card, self._stop, every, self._logbook, self._pace)) as frames:
            for number, frame in enumerate(frames):
                if self._stop.is_set():
                    return
                result = line.process(frame, *self.thresholds)
                self.skipped += frame.skipped
                self.plates.append(result.plate)
                self.newest.append(result._replace(frame=_full_size(frame, line)))
                self.arrived.emit()
                if source.kind == "images" and not self.paused and number + 1 < len(source.items):
                    self._stop.wait(every or DWELL_S)
                if number == 0:
                    self._origin = None  # compiling the model took a while
                while not source.endless and self._held() and not self._stop.wait(_HELD_POLL_S):
                    self._origin = None

    def _held(self) -> bool:
        return self.paused and (bool(self.newest) or not self.stepping)

    def _pace(self, position: float) -> bool:
        now = time.monotonic()
        if self._origin is None:
            self._origin = now - position
        late = now - self._origin - position
        if late > _LATE_S:
            self._behind = self._behind or now
            if now - self._behind < _STARVED_S:
                return False
            self._origin = now - position  # decoding alone is slower than the video
        self._behind = None
        self._stop.wait(-late)
        return True


def _full_size(frame: Frame, line: Line) -> Frame:
    """The model may have been given a smaller picture, but zooming should show every pixel."""
    if frame.pixels is None or frame.path is None or frame.pixels.shape[1::-1] == frame.size:
        return frame
    try:
        pixels, _ = load_file(frame.path, line.card.intensity)
    except (NoduleError, OSError):
        return frame
    return frame._replace(pixels=pixels) if stamp_of(frame.path) == frame.stamp else frame
