"""What the picture check adds to a frame's time, by a clock outside the product.

python -m benchmarks.picture_check_time RUN [RUN ...]

Each RUN needs its export beside it, as RUN.zip. Its test pictures are timed in turns with the check and with nothing in
its place: through `predict` alone, which has no decoding to hide behind, and through the whole of `inspect`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.harness import print_table
from nodule_data import inspect, load_exported, load_image
from nodule_data.inference import predictor as predictor_module
from nodule_data.inference.picture.check import PictureVerdict
from nodule_data.runs.run import Run

_PICTURES = 40


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _compare(work: Callable[[], object], frames: int, turns: int) -> list[object]:
    """Milliseconds a frame without the check and with it, and the share that it adds."""
    work()  # compiles the graph
    without, checked = [], []
    for _ in range(turns):
        with patch.object(predictor_module, "check_picture", lambda *_: PictureVerdict()):
            without.append(_seconds(work))
        checked.append(_seconds(work))
    added = median(after / before for before, after in zip(without, checked, strict=True)) - 1
    return [1000 * median(without) / frames, 1000 * median(checked) / frames, f"{added:.1%}"]


def measure(folder: Path, turns: int) -> list[list[object]]:
    predictor = load_exported(folder.with_name(f"{folder.name}.zip"), "cpu")
    samples = Run.open(folder).dataset.subset("test").samples[:_PICTURES]
    frames, files = [load_image(sample, predictor.card.intensity) for sample in samples], [s.image for s in samples]

    def whole_line() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            inspect(predictor, files, log=Path(scratch, "line.sqlite"))

    ways = {"predict": lambda: [predictor.predict(frame).instances for frame in frames], "inspect": whole_line}
    return [[folder.name, name, *_compare(work, len(samples), turns)] for name, work in ways.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--turns", type=int, default=7)
    args = parser.parse_args()
    rows = [row for run in args.runs for row in measure(run, args.turns)]
    print_table(("Model", "Through", "No check, ms", "With the check, ms", "Added"), rows)


if __name__ == "__main__":
    main()
