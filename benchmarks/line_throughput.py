"""A folder of JPEGs from start to finish: `inspect` and `predict` beside yolo26n's `predict()` in INT8.

Run `benchmarks.line_latency` first, which exports the peer: python -m benchmarks.line_throughput MODEL.zip
"""

import argparse
import shutil
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, print_table, run

OURS = "import sys, nodule_data; nodule_data.inspect(*sys.argv[1:])"
PEER = """
import sys, nodule_data.train.adapter, nodule_data.inference
from ultralytics import YOLO
print([len(r.boxes) for r in YOLO(sys.argv[1], task="detect").predict(sys.argv[2], stream=True, verbose=False)])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--images", type=int, nargs="+", default=[50, 500])
    args = parser.parse_args()
    rows = []
    for count in args.images:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "plates")).mkdir()
            for number, path in enumerate(islice(cycle(sorted((args.data / "rebar").rglob("*.jpg"))), count)):
                shutil.copyfile(path, folder / f"{number}.jpg")
            commands = (
                [*NODULE_DATA, "inspect", args.model, folder],
                [sys.executable, "-c", OURS, args.model, folder],
                [*NODULE_DATA, "predict", args.model, folder, "--out", Path(scratch, "found.json")],
                [sys.executable, "-c", PEER, SCRATCH / "line" / "yolo26n-640_int8_openvino_model", folder],
            )
            rows.append((count, *(run(command).seconds for command in commands)))
    print_table(("Images", "`inspect`, s", "`inspect()` in Python", "`predict`", "yolo26n"), rows)


if __name__ == "__main__":
    main()
