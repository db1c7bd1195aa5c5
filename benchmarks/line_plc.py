"""From the PLC's trigger to the result at its Modbus client, beyond the frame's own time (`latency_ms`).

python -m benchmarks.line_plc [MODEL.zip] [--plates 1000]

The camera is a Python source with a new picture each millisecond. With no model, a stand-in is used.
"""

import argparse
import itertools
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
from pymodbus.client import ModbusTcpClient

from benchmarks.harness import print_table
from nodule_data import inspect
from nodule_data.line.handshake import Status
from nodule_data.line.log import LineLog
from nodule_data.line.outputs.modbus import TRIGGER
from tests.line.marks import line_file, mark_model, marked
from tests.line.receivers import free_port, wait


def run_line(model: Path | None, setup: Path, plates: int) -> None:
    pictures = itertools.cycle([marked(5, seed, (384, 288)) for seed in range(211)])
    inspect(model or mark_model(384), (time.sleep(0.001) or picture for picture in pictures), line=setup, limit=plates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--plates", type=int, default=1000)
    args, port, whole = parser.parse_args(), free_port(), []
    with tempfile.TemporaryDirectory() as folder:
        setup = line_file(
            Path(folder), f"trigger = 'plc'\nlog = 'line.sqlite'\n[[output]]\nmodbus = '127.0.0.1:{port}'"
        )
        line = multiprocessing.Process(target=run_line, args=(args.model, setup, args.plates + 1), daemon=True)
        line.start()
        plc = ModbusTcpClient("127.0.0.1", port=port)
        wait(lambda: time.sleep(1) or plc.connect())
        for number in range(1, args.plates + 2):
            start = time.perf_counter()
            plc.write_register(TRIGGER, number)
            while not Status(*plc.read_holding_registers(0, count=8).registers).result_valid:
                time.sleep(0.001)  # the PLC's scan
            whole.append(1000 * (time.perf_counter() - start))
            time.sleep(0.005)
        plc.close()
        line.join()
        with LineLog(Path(folder, "line.sqlite")) as log:
            own = [plate.latency_ms or 0 for plate in log.latest(args.plates)[::-1]]
    times = {"Trigger to result": whole[1:], "The frame's own": own, "Beyond it": np.subtract(whole[1:], own)}
    print_table(
        ("ms", "Median", "99th percentile"), [(name, *np.percentile(ms, [50, 99])) for name, ms in times.items()]
    )


if __name__ == "__main__":
    main()
