"""Memory and speed of `inspect`, with its log, over a long video of synthetic plates.

python -m benchmarks.line_memory MODEL.zip [--frames 20000]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import psutil

from benchmarks.harness import NODULE_DATA, SCRATCH, print_table
from nodule_data.workflows.synthetic_plates import generate_plates

SIZE = 320, 240


def make_video(frames: int) -> Path:
    video = SCRATCH / "line" / f"plates-{frames}.avi"
    if not video.exists():
        video.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            plates = [cv2.imread(str(p)) for p in generate_plates(Path(folder, "plates"), 20, size=SIZE).rglob("*.jpg")]
        partial = video.with_suffix(".partial.avi")
        writer = cv2.VideoWriter(str(partial), cv2.VideoWriter.fourcc(*"MJPG"), 25, SIZE)
        for number in range(frames):
            writer.write(plates[number % len(plates)])
        writer.release()
        partial.replace(video)
    return video


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--frames", type=int, default=20_000)
    args = parser.parse_args()
    video, rows = make_video(args.frames), []
    marks = {args.frames * share // 20 for share in (1, 2, 5, 10, 15)} | {args.frames - 50}
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *NODULE_DATA,
            "inspect",
            args.model,
            video,
            "--trigger",
            "frame",
            "--log",
            Path(folder, "line.sqlite"),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            start = time.perf_counter()
            for number, line in enumerate(process.stdout or (), 1):
                if number in marks:
                    rows.append(
                        (number, time.perf_counter() - start, psutil.Process(process.pid).memory_info().rss / 1e6)
                    )
                elif number > args.frames:
                    print(line, end="")
    print_table(("Frames", "Seconds", "Resident MB"), rows)


if __name__ == "__main__":
    main()
