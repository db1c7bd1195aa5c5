"""A line that runs for months: its memory over many plates, and the time of `log --report` on a large log.

python -m benchmarks.line_months memory [--plates 200000]
python -m benchmarks.line_months report [--plates 1000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import NODULE_DATA, best_of, print_table
from nodule_data import inspect
from nodule_data.line.log import LineLog
from nodule_data.line.plate import Plate
from tests.line.marks import line_file, mark_model
from tests.line.outage import pictures
from tests.line.receivers import free_port


def memory(folder: Path, plates: int) -> None:
    """With a stand-in model, a Modbus server and a file of JSON lines."""
    outputs = f"[[output]]\nmodbus = '127.0.0.1:{free_port()}'\n[[output]]\njsonl = 'plates.jsonl'"
    marks, rows = {f"P{plates * share // 20}" for share in (1, 2, 5, 10, 15, 20)}, []

    def note(plate: Plate) -> None:
        if plate.id in marks:
            rows.append((plate.id[1:], psutil.Process().memory_info().rss / 1e6))

    setup = line_file(folder, f"log = 'line.sqlite'\n{outputs}")
    inspect(mark_model(64), pictures(), line=setup, limit=plates, on_plate=note)
    print_table(("Plates", "Resident MB"), rows)


def report(folder: Path, plates: int) -> None:
    """A year of rows, copied from four real ones."""
    log = folder / "line.sqlite"
    inspect(mark_model(64), pictures(), log=log, limit=4)
    columns = "file, grade, count, counts, doubtful, reason, defects, rules, brightness, sharpness"
    with LineLog(log) as logbook:
        logbook.query(
            "WITH RECURSIVE n(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            f"INSERT INTO plates (time, {columns}) SELECT ? + i * ?, {columns} "
            "FROM n JOIN plates ON number = i % 4 + 1",
            plates,
            time.time(),
            365 * 86400 / plates,
        )
    timing = best_of([*NODULE_DATA, "log", log, "--report", folder / "line.html"])
    print_table(("Rows", "Seconds"), [(plates, timing.seconds)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("memory", "report"))
    parser.add_argument("--plates", type=int)
    args = parser.parse_args()
    measure, plates = {"memory": (memory, 200_000), "report": (report, 1_000_000)}[args.what]
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), args.plates or plates)


if __name__ == "__main__":
    main()
