"""A folder of JPEGs from start to finish: `inspect` and `predict` beside yolo26n's `predict()` in INT8.

python -m benchmarks.line_throughput MODEL.zip
"""

import argparse
import shutil
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import cv2

from benchmarks.harness import DATA, NODULE_DATA, print_table, run
from benchmarks.line_peers import exported_peer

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
    paths, rows = sorted((args.data / "rebar").rglob("*.jpg")), []
    peer = exported_peer("yolo26n", (640, 640), [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths[:2]])
    for count in args.images:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "plates")).mkdir()
            for number, path in enumerate(islice(cycle(paths), count)):
                shutil.copyfile(path, folder / f"{number}.jpg")
            commands = (
                [*NODULE_DATA, "inspect", args.model, folder],
                [sys.executable, "-c", OURS, args.model, folder],
                [*NODULE_DATA, "predict", args.model, folder, "--out", Path(scratch, "found.json")],
                [sys.executable, "-c", PEER, peer.int8_graph.parent, folder],
            )
            rows.append((count, *(run(command).seconds for command in commands)))
    print_table(("Images", "`inspect`, s", "`inspect()` in Python", "`predict`", "yolo26n"), rows)


if __name__ == "__main__":
    main()
