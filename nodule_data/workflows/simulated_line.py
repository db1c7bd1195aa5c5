"""The demo's last step: a conveyor of synthetic plates, the station, and a stand-in PLC that shows its rejects."""

import logging
import socket
import threading
from pathlib import Path

import numpy as np

from nodule_data.line.handshake import Status
from nodule_data.line.inspect import inspect
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.modbus import ACKNOWLEDGE, STATUS_REGISTERS
from nodule_data.line.plate import OUTCOMES
from nodule_data.line.station.launch import run_station
from nodule_data.system.output import write_file
from nodule_data.system.screen import has_screen
from nodule_data.workflows.conveyor import conveyor, write_video
from nodule_data.workflows.synthetic_plates import draw_plate

log = logging.getLogger(__name__)

PLATE_SIZE = 512, 384  # of the demo's pictures

_SCAN_S = 0.01
_LINE_FILE = """\
model = "model.zip"
source = "conveyor.avi"
log = "line.sqlite"

[[camera]]
mm_per_pixel = 2

[[rule]]
grade = "Neutral"
count = 10

[[rule]]
grade = "Poor"
count = 30

[[output]]
modbus = "127.0.0.1:{port}"
"""


def simulate_line(folder: Path, plates: int = 20, seed: int = 0) -> dict[str, list[str]]:
    """The ids of the plates that the PLC `passed` and `rejected`. `folder` holds `model.zip`.

    With no screen, it runs without the station.
    """
    drawn = (draw_plate(np.random.default_rng([seed, number, 1]), *PLATE_SIZE)[0] for number in range(plates))
    write_video(folder / "conveyor.avi", conveyor(drawn, PLATE_SIZE, seed, speeds=(0.02, 0.04)), PLATE_SIZE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    setup = folder / "line.toml"
    write_file(setup, _LINE_FILE.format(port=port))
    log.info("nodule-data station --line %s", setup)
    plc = StandInPlc(port)
    plc.start()
    try:
        if has_screen():
            run_station(None, None, LineOptions(line=setup), footer=plc.text)
        else:
            inspect(line=setup)
    finally:
        plc.stop.set()
        plc.join()
    return {"passed": plc.passed, "rejected": plc.rejected}


class StandInPlc(threading.Thread):
    """Reads each result over Modbus, rejects all that is not Good, and acknowledges."""

    def __init__(self, port: int) -> None:
        from pymodbus.client import ModbusTcpClient

        super().__init__()
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # the line is not up yet, or has ended
        self._client, self.stop = ModbusTcpClient("127.0.0.1", port=port, retries=0), threading.Event()
        self.passed: list[str] = []
        self.rejected: list[str] = []

    def text(self) -> str:
        return (
            f"Stand-in PLC: {len(self.passed)} passed, {len(self.rejected)} rejected: {', '.join(self.rejected[-20:])}"
        )

    def run(self) -> None:
        from pymodbus.exceptions import ModbusException

        while not self.stop.wait(_SCAN_S):
            try:
                self._scan()
            except (ModbusException, OSError):
                self._client.close()
        self._client.close()

    def _scan(self) -> None:
        registers = self._client.read_holding_registers(0, count=STATUS_REGISTERS).registers
        status = Status._make([*registers[:8], str(registers[8] << 16 | registers[9])])
        if status.result_valid:
            grade = OUTCOMES[status.grade - 1]
            (self.passed if grade == "Good" else self.rejected).append(status.plate_id)
            log.info("PLC: plate %s is %s%s", status.plate_id, grade, "" if grade == "Good" else ": rejected")
            self._client.write_register(ACKNOWLEDGE, status.sequence)
