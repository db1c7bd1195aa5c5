"""Training images a second on a GPU: the default against stock Ultralytics with yolo11n, at the same input size."""

import argparse
import contextlib
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch

from benchmarks.harness import DATA, print_table
from benchmarks.stock import train_stock
from nodule_data import Run, train_model


class _Enough(Exception):
    pass


def stock_rate(run: Run, folder: Path, batch: int, epochs: int) -> float:
    ends: list[float] = []

    def note(_: object) -> None:
        torch.cuda.synchronize()
        ends.append(time.perf_counter())
        if len(ends) > epochs:
            raise _Enough

    settings = {"imgsz": run.record.recipe.imgsz, "batch": batch, "amp": "bf16", "save": False}
    with contextlib.suppress(_Enough):
        train_stock(run.dataset, "yolo11n.yaml", folder, {"on_train_epoch_end": note}, **settings)
    return run.dataset.splits["train"] / statistics.median(end - start for start, end in pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epochs", type=int, default=3, help="timed for the peer, after its first")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # NEU-DET is trained on as whole images, so a window of ours is an image of theirs.
        run = train_model(args.data / "neu-det", Path(scratch, "run"), epochs=30, score=False)
        history, batch = pd.read_csv(run.folder / "history.csv"), run.record.recipe.batch
        ours = float((history.step.diff() * batch / history.seconds.diff()).median())
        print(f"{torch.cuda.get_device_name()}: {ours:.0f} images a second", flush=True)
        rates = {size: stock_rate(run, Path(scratch), size, args.epochs) for size in (batch, 16)}
    rows = [("stock `yolo11n`", size, round(rate), ours / rate) for size, rate in rates.items()]
    print_table(
        ("Trainer", "Batch", "Images a second", "Ours over it"), [("`nodule-n`", batch, round(ours), ""), *rows]
    )


if __name__ == "__main__":
    main()
