"""Time and memory of the dataset commands as the dataset grows: small images, ten boxes each."""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.curation_speed import distinct_images
from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, print_table, run

COMMANDS = {
    "convert": ["--to", "coco", "--images", "none"],
    "audit": [],
    "split": ["--to", "coco", "--images", "none"],
    "expand": ["--to", "coco", "--images", "none"],
    "tile": ["--to", "coco", "--images", "none", "--size", "80"],
}
PYTHON = {
    "python-flips": "nd.write_dataset(nd.expand(sys.argv[1]), sys.argv[2], 'coco', 'none')",
    "python-tile": "nd.write_dataset(nd.tile(sys.argv[1], 80), sys.argv[2], 'coco', 'none')",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--images", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--commands", nargs="+", default=[*COMMANDS, *PYTHON])
    args = parser.parse_args()
    out, rows = SCRATCH / "scale", []
    for name in args.commands:
        for count in args.images:
            source = distinct_images(args.data, count, boxes=10, side=96)
            for file in source.rglob("*.*"):  # into the file cache
                file.read_bytes()
            paths = [source] if name == "audit" else [source, out]
            if name in PYTHON:
                command = [sys.executable, "-c", f"import sys, nodule_data as nd; {PYTHON[name]}", *paths]
            else:
                command = [*NODULE_DATA, name, *paths, *COMMANDS[name]]
            timing = run(command, memory=True)
            shutil.rmtree(out, ignore_errors=True)
            rows.append([name, f"{count:,}", timing.seconds, f"{timing.peak_mb:.0f}"])
    print_table(["Command", "Images", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
