"""A large plate from JPEG file to logged verdict: this code beside an earlier version, and beside SAHI with yolo26n.

    python -m benchmarks.line_large_frames MODEL.zip [--earlier CHECKOUT ITS_MODEL.zip]

The models are tiled ones, trained on `copper`. "One at a time" starts on a file only when the last is in the log.
"In a folder", the next files are decoded meanwhile. SAHI gets 640 px tiles at the model's scale and overlap, and no
pass over the whole picture. It finds nothing, and has no picture check, grade or log.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import cv2

from benchmarks.harness import DATA, SCRATCH, Command, print_table, run
from benchmarks.line_peers import exported_peer
from nodule_data.inference.exported_file import read_artefact

TILE, WARM_UP = 640, 3  # pixels, and plates
# Each prints the time at which each plate was done. They run in a process of their own.
OURS = """
import json, sys, time
checkout, model, folder, log, pace = sys.argv[1:]
sys.path.insert(0, checkout)
from nodule_data import inspect
if pace == "One at a time":
    for name, module in list(sys.modules.items()):
        if name.startswith("nodule_data.") and callable(vars(module).get("ahead")):
            module.ahead = map
times = []
plates = inspect(model, folder, log=log, on_plate=lambda plate: times.append(time.perf_counter())).plates
assert not any(plate.error for plate in plates), plates
print(json.dumps(times))
"""
SAHI = """
import json, pathlib, sys, time, nodule_data.train.adapter, nodule_data.inference
packages, model, folder, side, overlap = sys.argv[1:]
sys.path.append(packages)
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
model = AutoDetectionModel.from_pretrained("ultralytics", model_path=model, device="cpu", task="detect")
tiles = dict.fromkeys(["slice_width", "slice_height"], int(side))
tiles |= dict.fromkeys(["overlap_width_ratio", "overlap_height_ratio"], float(overlap))
times = []
for path in sorted(pathlib.Path(folder).iterdir()):
    get_sliced_prediction(str(path), model, **tiles, perform_standard_pred=False, verbose=0)
    times.append(time.perf_counter())
print(json.dumps(times))
"""


def milliseconds_a_plate(command: Command) -> float:
    times = json.loads(run(command).stdout.splitlines()[-1])[WARM_UP:]
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)


def sahi_command(model: Path, folder: Path) -> Command:
    """SAHI is installed alone, so that it runs on this environment's Ultralytics and OpenVINO."""
    packages, card = SCRATCH / "line" / "sahi", read_artefact(model).card
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(packages)]
        subprocess.run([*install, "sahi==0.12.8"], check=True)
    examples = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(folder.iterdir())[:2]]
    peer = exported_peer("yolo26n", (TILE, TILE), examples).int8_graph.parent
    tiles = str(round(TILE / (card.scale or 1))), str(card.overlap / TILE)
    return [sys.executable, "-c", SAHI, packages, peer, folder, *tiles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--earlier", type=Path, nargs=2, metavar=("CHECKOUT", "MODEL"))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--plates", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    versions = {"This code": (Path(__file__).parents[1], args.model)}
    versions |= {"The earlier version": args.earlier} if args.earlier else {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "plates")).mkdir()
        for number, path in enumerate(islice(cycle(sorted((args.data / "copper").glob("*.JPG"))), args.plates)):
            shutil.copyfile(path, folder / f"{number:03}.jpg")
        commands: dict[tuple[str, str], Command] = {}
        for pace in ("One at a time", "In a folder"):
            for name, (checkout, model) in versions.items():
                log = Path(scratch, f"{len(commands)}.sqlite")
                commands[pace, name] = [sys.executable, "-c", OURS, checkout, model, folder, log, pace]
        if not args.no_peers:
            commands["One at a time", "SAHI, yolo26n in INT8"] = sahi_command(args.model, folder)
        rounds = [[milliseconds_a_plate(command) for command in commands.values()] for _ in range(args.rounds)]
    times = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    rows = [(pace, name, ms, ms / times[pace, "This code"]) for (pace, name), ms in times.items()]
    print_table(("Plates", "Program", "ms a plate", "Times this code's"), sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    main()
