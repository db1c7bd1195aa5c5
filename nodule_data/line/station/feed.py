"""Runs the line off the window's thread, and hands its plates to the window."""

import logging
import threading
import time
from collections import deque

from PySide6.QtCore import QThread, Signal

from nodule_data.dataset.pixels import load_file
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from nodule_data.line.engine import Line
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Grader, Result
from nodule_data.line.intake import Intake
from nodule_data.line.line_file import read_line_file
from nodule_data.line.log import LineLog
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.callback import Callback
from nodule_data.line.plate import Plate
from nodule_data.line.station.album import Album
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)

LOWEST_CONF = 0.02  # where the slider ends
_LATE_S, _STARVED_S, _HELD_POLL_S = 0.05, 1.0, 0.02


class Feed(QThread):
    """Every plate is queued for the history, but only the newest picture is held: the window can never fall behind."""

    loaded = Signal()
    arrived = Signal()
    failed = Signal(str)

    def __init__(
        self,
        model: StrPath | Predictor | None,
        source: str | None,
        logbook: LineLog,
        album: Album,
        options: LineOptions,
    ) -> None:
        super().__init__()
        self._model, self._source, self._logbook, self._options = model, source, logbook, options
        self._album = album
        self.line: Line | None = None
        self.plates: deque[Plate] = deque()
        self.newest: deque[Result] = deque(maxlen=1)
        self.paused = False  # holds files and video; plates that arrive live are still graded and logged
        self.stepping = False  # paused, but one more picture is wanted
        self._stop = threading.Event()
        self._warm = False
        self._origin: float | None = None  # when the video began, by the monotonic clock
        self._behind: float | None = None  # since when frames have been skipped

    @property
    def endless(self) -> bool:
        return bool(self.line and self.line.intake.endless)

    def stop(self) -> None:
        self._stop.set()

    def run(self) -> None:
        try:
            setup = read_line_file(self._options.line)
            intake = Intake(self._source, self._options, setup)
            grader = Grader(self._model, self._options, setup, LOWEST_CONF)
            self.line = Line(intake, grader, self._options, self._logbook, [Callback(self._hand_over)])
            self.loaded.emit()
            self.line.run(self._stop, self._pace)
        except (NoduleError, OSError) as error:
            self.failed.emit(str(error))
        except Exception as error:  # the last grade must never stay on show after the work has died
            log.exception("The station stopped.")
            self.failed.emit(f"{type(error).__name__}: {error}")

    def _hand_over(self, result: Result) -> None:
        assert self.line is not None
        self._album.add(result)
        self.plates.append(result.plate)
        self.newest.append(
            result._replace(frames=tuple(_full_size(frame, self.line.grader.card) for frame in result.frames))
        )
        self.arrived.emit()
        if not self._warm:  # compiling the model took a while
            self._warm, self._origin = True, None
        while not self.endless and self._held() and not self._stop.wait(_HELD_POLL_S):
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


def _full_size(frame: Frame, card: ModelCard) -> Frame:
    """The model may have been given a smaller picture, but zooming should show every pixel."""
    if frame.pixels is None or frame.file is None or frame.pixels.shape[1::-1] == frame.size:
        return frame
    try:
        return frame._replace(pixels=load_file(frame.name, card.intensity, data=frame.file.data)[0])
    except NoduleError:  # too large for the memory
        return frame
