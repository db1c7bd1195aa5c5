"""Plays the PLC against a line's Modbus output, so that a line can be tried without a plant."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from ipaddress import ip_address

from nodule_data.line.handshake import LAST_SEQUENCE, Status
from nodule_data.line.line_file import read_line_file
from nodule_data.line.outputs.modbus import ACKNOWLEDGE, STATUS_REGISTERS, TRIGGER, modbus_address, status_of
from nodule_data.line.plate import OUTCOMES
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.plurals import counted

log = logging.getLogger(__name__)

_SCAN_S = 0.01


class StandInPlc:
    """Reads each verdict, rejects all that is not Good, and acknowledges."""

    def __init__(self, line_file: StrPath, show: Callable[[str], None], every: float | None = None) -> None:
        """`show` gets each verdict as text. With `every`, it signals for a picture that often, in seconds."""
        extras.require("plant")
        from pymodbus.client import ModbusTcpClient

        setup = read_line_file(line_file)
        if not (output := next((output for output in setup.output if output.modbus), None)):
            raise NoduleError(f'{line_file}: has no Modbus output. Add an [[output]] with modbus = "127.0.0.1:5020".')
        if output.certificate:
            raise NoduleError(f"{line_file}: the stand-in PLC has no TLS. Try the line without `certificate`.")
        if setup.trigger == "plc" and not every:
            log.warning("This line takes a picture only on a signal. To send signals, give --every SECONDS.")
        if every and setup.trigger != "plc":
            log.warning('%s: has no `trigger = "plc"`, so the line may not use the signals.', line_file)
        self._address = modbus_address(output)
        self._client = ModbusTcpClient(_own_address(self._address.host, line_file), port=self._address.port, retries=0)
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # the line is not up yet, or has ended
        self._show, self._every = show, every
        self._next_signal, self._state = 0.0, ""
        self._sequence: int | None = None  # when it was last read. None: not since connecting
        self.passed: list[str] = []
        self.rejected: list[str] = []
        self.missed = 0  # verdicts that were gone before they could be read

    def text(self) -> str:
        missed = f", {self.missed:,} missed" if self.missed else ""
        last = f": {', '.join(self.rejected[-20:])}" if self.rejected else ""
        return f"Stand-in PLC: {len(self.passed):,} passed{missed}, {len(self.rejected):,} rejected{last}"

    def run(self, stop: threading.Event, limit: int | None = None) -> None:
        """Until `stop` is set, or `limit` verdicts are read. It waits for a line that is not running."""
        from pymodbus.exceptions import ModbusException

        try:
            while len(self.passed) + len(self.rejected) != limit and not stop.wait(_SCAN_S):
                try:
                    self._scan()
                except (ModbusException, OSError):
                    self._client.close()
                    self._sequence = None
                    self._tell(f"waiting for the line at {self._address}")
        finally:
            self._client.close()

    def _scan(self) -> None:
        status = status_of(self._read(0, STATUS_REGISTERS))
        self._tell("the line is ready" if status.ready else "the line is not ready")
        self._count_missed(status)
        if status.result_valid:
            self._take_verdict(status)
        elif self._every and status.ready and not status.busy and time.monotonic() >= self._next_signal:
            self._next_signal = time.monotonic() + self._every
            self._client.write_register(TRIGGER, self._read(TRIGGER, 1)[0] % 0xFFFF + 1)

    def _read(self, first: int, count: int) -> list[int]:
        registers = self._client.read_holding_registers(first, count=count).registers
        if len(registers) != count:
            raise NoduleError(f"{self._address}: does not answer as a line does. Is the port used by another program?")
        return list(registers)

    def _count_missed(self, status: Status) -> None:
        new = 0 if self._sequence is None else (status.sequence - self._sequence) % LAST_SEQUENCE
        self._sequence = status.sequence
        if (missed := new - status.result_valid) > 0:
            self.missed += missed
            log.warning("PLC: missed %s, since plates came too fast. See the log.", counted(missed, "verdict"))

    def _take_verdict(self, status: Status) -> None:
        grade = OUTCOMES[status.grade - 1]
        (self.passed if grade == "Good" else self.rejected).append(status.plate_id)
        self._show(f"PLC: plate {status.plate_id} is {grade}: {'passed' if grade == 'Good' else 'rejected'}")
        self._client.write_register(ACKNOWLEDGE, status.sequence)

    def _tell(self, state: str) -> None:
        if state != self._state:
            self._state = state
            log.info("PLC: %s.", state)


def _own_address(host: str, line_file: StrPath) -> str:
    """The stand-in writes registers, so it must never reach a real device. Only an own address can be bound."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
            address: str = probe.getsockname()[0]
    except OSError as error:
        raise NoduleError(
            f"{line_file}: {host} is not an address of this computer. Run the stand-in PLC where the line runs."
        ) from error
    if ip_address(address).is_unspecified:  # the line listens on every address
        return "::1" if ":" in address else "127.0.0.1"
    return address
