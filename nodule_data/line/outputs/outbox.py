"""Delivers plates from the log to a receiver: in order, at least once, and never in the line's own time."""

import logging
import threading
import time
from abc import ABC, abstractmethod

import msgspec

from nodule_data.line.grader import Result
from nodule_data.line.log import LineLog
from nodule_data.line.outputs.output import Output
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

RETRY_S = 1.0
LAST_CALL_S = 3.0  # at the end, a receiver that takes nothing for this long gets the rest at the next start
_BATCH = 100
_NOTE_S = 1.0  # how often progress is stored. After a kill, the plates since then are sent again


class Receiver(ABC):
    name: str  # tells it from others in the log, and holds no secret

    @abstractmethod
    def deliver(self, key: str, message: bytes) -> None:
        """Returns once the receiver has the message. Raises OSError if that is not certain."""

    def disconnect(self) -> None:  # noqa: B027  (a file has no connection)
        """After a failure, and at the end."""


class Outbox(Output):
    def __init__(self, receiver: Receiver, logbook: LineLog, line: str) -> None:
        self._receiver, self._logbook, self._line = receiver, logbook, line
        self._news, self._closing, self._closed = threading.Event(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)  # a receiver may hang
        self._last = self._noted = ""  # the keys of the last plate that was delivered, and of the one stored as that
        self._next_note = 0.0

    def start(self) -> None:
        self._last = self._noted = self._logbook.last_delivered(self._line, self._receiver.name)
        self._thread.start()

    def send(self, result: Result) -> None:
        self._news.set()

    def close(self, completed: bool) -> None:
        self._closing.set()
        self._news.set()
        before = None
        while self._thread.is_alive() and before != self._last:
            before = self._last
            self._thread.join(LAST_CALL_S)
        self._closed.set()
        self._note()
        if self._logbook.after(self._line, self._last, 1):
            log.warning("%s: has not taken every plate. It gets the rest at the next start.", self._receiver.name)

    def _run(self) -> None:
        failing = False
        while not self._closed.is_set():
            closing = self._closing.is_set()
            self._news.clear()
            try:
                more = self._deliver_some()
            except (OSError, NoduleError) as error:
                if not failing:
                    log.warning("%s: %s. Its plates wait in the log.", self._receiver.name, error)
                failing = True
                self._receiver.disconnect()
                if closing:
                    return
                self._closing.wait(RETRY_S)
                continue
            if failing:
                log.info("%s: takes plates again.", self._receiver.name)
            failing = False
            if not more:
                if closing:
                    break
                self._news.wait(_NOTE_S)
        self._receiver.disconnect()

    def _deliver_some(self) -> bool:
        if time.monotonic() >= self._next_note:
            self._note()
        plates = self._logbook.after(self._line, self._last, _BATCH)
        for plate in plates:
            if self._closed.is_set():
                break
            self._receiver.deliver(plate.key, msgspec.json.encode(plate))
            self._last = plate.key
        return bool(plates)

    def _note(self) -> None:
        last, self._next_note = self._last, time.monotonic() + _NOTE_S
        if last != self._noted and self._logbook.note_delivered(self._line, self._receiver.name, last):
            self._noted = last
