"""Outlines: what `train` learns in a budget, beside the same model with boxes alone and stock yolo11n-seg.

    python -m benchmarks.outlines ours pitting magnetic-tile --minutes 10
    python -m benchmarks.outlines boxes pitting magnetic-tile --minutes 10
    python -m benchmarks.outlines peer pitting magnetic-tile alu-sheet --minutes 15 [--weights yolo11n-seg.pt]

A GPU can stand in for the CPU's minutes. `--rate` prints the steps that a trainer makes in a second on this CPU, and
`--steps` then trains for as many as the minutes would allow, with the settings that are chosen for a CPU:

    python -m benchmarks.outlines ours pitting --rate
    python -m benchmarks.outlines ours pitting --steps 6000
"""

import argparse
import contextlib
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import pandas as pd
import torch
from hotcoco import mask as rle_codec
from msgspec.structs import replace

from benchmarks.accuracy import BASELINE_RECIPE
from benchmarks.harness import DATA, SCRATCH
from benchmarks.real_sets import splits_of
from benchmarks.stock import train_stock
from nodule_data import evaluate, load_image, train_model
from nodule_data.converters.predictions.frame import SEGMENTATION, predictions_frame
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system.parallel import cores
from nodule_data.train.fit.auto_settings import choose_input, choose_training
from nodule_data.train.fit.start import start_run
from nodule_data.train.fit.trainer import Trainer
from nodule_data.train.machine import find_machine
from nodule_data.train.models.table import model_spec
from nodule_data.train.train import training_data

KEYS = ("map50", "map", "mask_map50", "mask_map", "area_error")
SPLITS = ("val", "test")
# Masks at half the input's size, as ours are. With the default of a quarter, thin defects vanish from the targets.
PEER_RECIPE = BASELINE_RECIPE | {"batch": 8, "nbs": 8, "mask_ratio": 2}
PEER_DEFECTS = 50  # a picture, at most. None of these has more than ten
WARM_UP, TIMED = 3, 10  # steps, for --rate


def cpu_recipe(dataset: Dataset, recipe: Recipe) -> Recipe:
    train = dataset.subset("train")
    return choose_training(choose_input(recipe, train), model_spec(recipe), train, "cpu")


def train_ours(dataset: Dataset, out: Path, args: argparse.Namespace) -> pd.DataFrame:
    recipe = Recipe(outlines=args.trainer == "ours", seed=args.seed)
    if args.steps:
        recipe = replace(cpu_recipe(dataset, recipe), steps=args.steps)
    else:
        recipe = replace(recipe, minutes=args.minutes, device="cpu")
    return train_model(dataset, out, recipe=recipe, overwrite=True).predictions()


def fit_peer(dataset: Dataset, folder: Path, args: argparse.Namespace, callbacks: dict, **settings: object) -> object:
    callbacks = {"on_train_start": lambda _: torch.set_num_threads(1 if args.steps else cores())} | callbacks
    return train_stock(
        dataset, args.weights, folder, callbacks, imgsz=args.imgsz, rect=args.rect, **PEER_RECIPE | settings
    )


def train_peer(dataset: Dataset, out: Path, args: argparse.Namespace) -> pd.DataFrame:
    if args.steps:
        epochs = math.ceil(args.steps * PEER_RECIPE["batch"] / dataset.splits["train"])
        budget = {"epochs": epochs, "device": 0 if torch.cuda.is_available() else "cpu", "workers": 2, "save": False}
    else:
        budget = {"time": args.minutes / 60}
    peer = fit_peer(dataset, out, args, {}, seed=args.seed, **budget)
    samples, found, masks = dataset.subset(*SPLITS).samples, [], []
    settings = {"imgsz": args.imgsz, "conf": 0.001, "max_det": PEER_DEFECTS, "retina_masks": True, "verbose": False}
    for sample in samples:
        (result,) = peer.predict(load_image(sample, dataset.intensity)[..., ::-1].copy(), **settings)
        boxes = result.boxes.cpu().numpy()
        found.append((boxes.xyxy, boxes.conf, boxes.cls.astype(int)))
        if len(boxes):  # column by column, as COCO counts runs
            masks += [rle_codec.encode(mask.T) for mask in result.masks.data.byte().mT.contiguous().cpu().numpy()]
    frame = predictions_frame([sample.name for sample in samples], dataset.classes, found)
    return frame.assign(**{SEGMENTATION: masks})


class _Enough(Exception):
    pass


def rates(dataset: Dataset, out: Path, args: argparse.Namespace) -> str:
    ends = []

    def note(_: object) -> None:
        ends.append((time.perf_counter(), time.process_time()))
        if len(ends) > WARM_UP + TIMED:
            raise _Enough

    with contextlib.suppress(_Enough):
        (_peer_steps if args.trainer == "peer" else _our_steps)(dataset, out, args, note)
    wall, cpu = (statistics.mean(b - a for a, b in pairwise(clock)) for clock in zip(*ends[WARM_UP:], strict=True))
    return f"{1 / wall:.2f} steps a second, {1 / cpu:.2f} a CPU-second"


def _peer_steps(dataset: Dataset, out: Path, args: argparse.Namespace, note: Callable) -> None:
    fit_peer(dataset, out, args, {"on_train_batch_end": note})


def _our_steps(dataset: Dataset, out: Path, args: argparse.Namespace, note: Callable) -> None:
    """With no warm-up, so that the steps are like most of a run's."""
    recipe = Recipe(outlines=args.trainer == "ours", device="cpu", warmup=0)
    start_run(training_data(dataset, recipe), out, recipe, ReadOptions(), None, {}, True, [])
    trainer = Trainer(Run(out), find_machine("cpu"), time.time())
    for position in range(0, trainer.feed.epoch_size, 64):  # a run decodes each image once
        trainer.feed.batch(position, 64)
    trainer.train(note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trainer", choices=("ours", "boxes", "peer"))
    parser.add_argument("sets", nargs="+")
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--minutes", type=float)
    budget.add_argument("--steps", type=int)
    budget.add_argument("--rate", action="store_true")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=Path, default=SCRATCH / "outlines", help="where our runs are left")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--imgsz", type=int, default=320, help="for the peer")
    parser.add_argument("--rect", action="store_true", help="for the peer: do not pad oblong images to squares")
    parser.add_argument("--weights", default="yolo11n-seg.yaml", help="for the peer; a .pt file gives it COCO weights")
    args = parser.parse_args()
    for name in args.sets:
        dataset, title = splits_of(args.data / name), f"{name}, {args.trainer}"
        with tempfile.TemporaryDirectory() as scratch:
            if args.rate:
                print(f"{title}: {rates(dataset, Path(scratch, 'run'), args)}", flush=True)
                continue
            if args.trainer == "peer":
                frame = train_peer(dataset, Path(scratch), args)
            else:
                frame = train_ours(dataset, args.runs / f"{name}-{args.trainer}-{args.steps or args.minutes}", args)
        for part in SPLITS:
            scores = evaluate(dataset, frame, split=part).summary()
            figures = ", ".join(f"{key} {scores[key]:.3f}" for key in KEYS if scores.get(key) is not None)
            print(f"{title}, {part}: {figures}", flush=True)


if __name__ == "__main__":
    main()
