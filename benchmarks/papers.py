"""The papers' models on public data.

fit        each learns 16 real images with no augmentation, and is scored on those same images
copper     the copper paper's Table 1 on rebar
aluminium  the aluminium paper's three models on neu-det
long       the longest neu-det runs that --minutes allows
listed     two steps of every listed model from random weights, in this machine's mixed precision

The two tables are those of `nodule-data ablate`. With --jobs, the runs share the machine side by side.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from benchmarks.harness import DATA, SCRATCH, print_table
from nodule_data.converters.read import read_dataset
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.metrics import quick_ap
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.train.checkpoint import load_card
from nodule_data.train.fit.monitor import HISTORY
from nodule_data.train.models import papers, table
from nodule_data.train.train import train_model, training_data
from nodule_data.workflows.ablation.grids import build_grid
from nodule_data.workflows.ablation.table import measure
from nodule_data.workflows.predict import predict

PARTS = ("long", "aluminium", "copper", "fit", "listed")
FIT_IMAGES = 16
PLAIN = {"flips": False, "turns": False, "zoom": 0, "light": 0, "mosaic": 0, "batch": 16, "imgsz": 224, "crop": 224}
LONG = ("m2-bl-yolov4", "yolov5-mv3-biformer", "nodule-s")


def sixteen(dataset: Dataset) -> Dataset:
    """Names sort by class, so this takes from every class. With no boxes in val, training keeps its last weights."""
    train = dataset.subset("train").samples
    chosen = train[:: len(train) // FIT_IMAGES][:FIT_IMAGES]
    return replace(dataset, samples=(*chosen, replace(dataset.subset("val").samples[0], boxes=())))


def train(dataset: Dataset, out: Path, settings: dict[str, Any]) -> Run:
    return train_model(dataset, out, settings={"patience": 0} | settings, overwrite=True)


def fit(dataset: Dataset, out: Path, models: list[str], settings: dict[str, Any]) -> list[list[str]]:
    rows, learned = [], dataset.subset("train")
    for model in models:
        run = train_model(dataset, out / model, model=model, settings=PLAIN | settings, score=False, overwrite=True)
        scores = quick_ap(learned, predict(run, learned))
        steps = pd.read_csv(run.folder / HISTORY).step.max()
        rows.append([model, str(steps), *(f"{score:.3f}" for score in scores), load_card(run).about["trained_on"]])
        print(*rows[-1], flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--out", type=Path, default=SCRATCH / "papers")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=3, help="of a long run, and the most for any other")
    parser.add_argument("--rebar-epochs", type=int, default=6)
    parser.add_argument("--neu-epochs", type=int, default=10)
    parser.add_argument("--fit-steps", type=int, default=300)
    parser.add_argument("--fit-size", type=int, default=224)
    parser.add_argument("--fit-models", nargs="+", default=list(papers.MODELS))
    given, began = parser.parse_args(), time.monotonic()
    out = given.out.resolve()

    neu, rebar = (training_data(read_dataset(given.data / name), Recipe()) for name in ("neu-det", "rebar"))
    tables = {
        "long": (neu, {model: {"model": model, "batch": 64} for model in LONG}, None),
        "aluminium": (neu, build_grid("aluminium", also=["nodule-n"]), given.neu_epochs),
        "copper": (rebar, build_grid("copper", also=["nodule-n"]), given.rebar_epochs),
    }
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        runs: dict[str, dict[str, Future[Run]]] = {}
        for part, (dataset, grid, epochs) in tables.items():
            budget = {"epochs": epochs, "minutes": given.minutes}
            if part in given.parts:
                runs[part] = {
                    name: pool.submit(train, dataset, out / part / str(place), {**row, **budget})
                    for place, (name, row) in enumerate(grid.items())
                }
        fits: dict[str, list[Future[list[list[str]]]]] = {}
        if "fit" in given.parts:
            steps = {"epochs": given.fit_steps, "minutes": given.minutes, "imgsz": given.fit_size}
            fits["fit"] = [pool.submit(fit, sixteen(neu), out / "fit", [model], steps) for model in given.fit_models]
        if "listed" in given.parts:
            models, once = (
                [*table.MODELS, *table.STOCK_MODELS],
                {"epochs": 2, "minutes": given.minutes, "pretrained": False},
            )
            fits["listed"] = [pool.submit(fit, sixteen(neu), out / "listed", models, once)]

        for part, futures in fits.items():
            print(f"\n{part}")
            print_table(
                ["Model", "Steps", "mAP@0.5", "mAP@0.5:0.95", "Trained on"], [r for f in futures for r in f.result()]
            )
        for part, rows in reversed(runs.items()):
            ablation = measure({name: future.result() for name, future in rows.items()}, out / part, "as given")
            ablation.save()
            headings, *lines = ablation.cells()
            print(f"\n{part}, {time.monotonic() - began:.0f} s from the start")
            print_table(headings, lines)


if __name__ == "__main__":
    main()
