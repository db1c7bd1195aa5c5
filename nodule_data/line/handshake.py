"""What a PLC reads and writes, whatever the protocol. A result is shown only while it is fresh."""

import threading
import time
from collections import deque
from typing import NamedTuple

from nodule_data.line.plate import OUTCOMES, Plate

STALL_S = 5.0  # a line that has not moved on for this long is not ready
LAST_SEQUENCE = 0xFFFF  # then 1 again
_BEATS_A_SECOND = 10


class Signal(NamedTuple):
    number: int
    id: str | None
    time: float  # by the monotonic clock


class Status(NamedTuple):
    """Each number fits 16 bits."""

    ready: bool
    heartbeat: int
    result_valid: bool = False
    sequence: int = 0  # of the last result: 1 to 65535, and round again
    grade: int = 0  # 0 is no result, then Good, Neutral, Poor and Error
    defects: int = 0
    doubtful: bool = False
    busy: bool = False  # a signal waits for its result
    plate_id: str = ""


class Handshake:
    """The line calls `beat` and `show`. The servers call the rest, from their own threads."""

    def __init__(self, hold_s: float) -> None:
        self._hold_s = hold_s
        self._lock = threading.Lock()
        self._listeners: list[deque[Signal]] = []
        self._healthy, self._beaten = False, 0.0
        self._plate: Plate | None = None
        self._shown, self._sequence = 0.0, 0
        self._trigger = self._signals = self._answered = 0

    def listen(self) -> deque[Signal]:
        """A queue that gets each signal."""
        self._listeners.append(signals := deque[Signal]())
        return signals

    def beat(self, healthy: bool) -> None:
        with self._lock:
            self._healthy, self._beaten = healthy, time.monotonic()
            if not healthy and self._plate and not self._plate.error:
                self._plate = None

    def show(self, plate: Plate, signal: int | None) -> None:
        with self._lock:
            self._sequence = self._sequence % LAST_SEQUENCE + 1
            self._answered = signal or self._answered
            late = signal is not None and signal != self._signals  # the PLC would take it for the next plate's
            self._plate, self._shown = None if late else plate, time.monotonic()

    def trigger(self, value: int, plate_id: str | None) -> None:
        """A change to any value but 0 is a signal, so a bit and a counter both work."""
        with self._lock:
            changed, self._trigger = value != self._trigger, value
            if changed and value:
                self._plate = None
                self._signals += 1
                for signals in self._listeners:
                    signals.append(Signal(self._signals, plate_id, time.monotonic()))

    def acknowledge(self, sequence: int) -> None:
        """It names its result, so that one which comes late cannot clear the next."""
        with self._lock:
            if sequence == self._sequence:
                self._plate = None

    def status(self) -> Status:
        with self._lock:
            now, plate = time.monotonic(), self._plate
            alive = now - self._beaten < STALL_S
            busy = bool(self._listeners) and self._answered != self._signals
            beats = int(self._beaten * _BEATS_A_SECOND) & 0xFFFF
            status = Status(alive and self._healthy, beats, sequence=self._sequence, busy=busy)
            if plate is None or not alive or now - self._shown > self._hold_s:
                return status
            return status._replace(
                result_valid=True,
                grade=OUTCOMES.index(plate.grade) + 1,
                defects=min(plate.count or 0, 0xFFFF),
                doubtful=plate.doubtful,
                plate_id=plate.id,
            )
