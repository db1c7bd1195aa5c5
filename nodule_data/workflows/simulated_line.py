"""The demo's last step: a conveyor of synthetic plates, the station, and a stand-in PLC that shows its rejects."""

import logging
import socket
import threading
from pathlib import Path

import numpy as np

from nodule_data.line.inspect import inspect
from nodule_data.line.options import LineOptions
from nodule_data.line.stand_in_plc import StandInPlc
from nodule_data.line.station.launch import run_station
from nodule_data.system.output import write_file
from nodule_data.system.screen import has_screen
from nodule_data.workflows.conveyor import conveyor, write_video
from nodule_data.workflows.synthetic_plates import draw_plate

log = logging.getLogger(__name__)

PLATE_SIZE = 512, 384  # of the demo's pictures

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
    plc, stop = StandInPlc(setup, log.info), threading.Event()
    player = threading.Thread(target=plc.run, args=(stop,))
    player.start()
    try:
        if has_screen():
            run_station(None, None, LineOptions(line=setup), footer=plc.text)
        else:
            inspect(line=setup)
    finally:
        stop.set()
        player.join()
    return {"passed": plc.passed, "rejected": plc.rejected}
