"""Accuracy for a budget in minutes, with default flags, and that of an earlier version or a peer on the same splits.

python -m benchmarks.accuracy neu-det rebar --ours 3 --earlier CHECKOUT 6
python -m benchmarks.accuracy neu-det rebar --ours 3 --peer 15 [--peer-model yolo11n.pt]
python -m benchmarks.accuracy neu-det --ours 60 --flags="--model nodule-s"
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import DATA, SCRATCH, print_table, run
from benchmarks.pretrained_peer import describe_peer
from benchmarks.real_sets import splits_of
from nodule_data import evaluate, load_image
from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.converters.write import write_dataset
from nodule_data.dataset.model import Dataset
from nodule_data.runs.recipe import Recipe
from nodule_data.system.parallel import cores
from nodule_data.train.fit.auto_settings import choose_input

PRETRAINED_PEER = "mobilenetv4-yolo11"
KEYS = ("map50", "map", "precision", "recall")
THIS_CHECKOUT = Path(__file__).resolve().parents[1]
# What serves a short run on a CPU: Ultralytics' defaults score far lower in the same time.
BASELINE_RECIPE = {
    "optimizer": "AdamW",
    "lr0": 0.002,
    "batch": 16,
    "nbs": 16,
    "warmup_epochs": 1,
    "warmup_bias_lr": 0.0,
    "cos_lr": True,
    "flipud": 0.5,
    "mosaic": 0.0,
    "device": "cpu",
    "amp": False,
}
BASELINE_SIZES = {"neu-det": 224, "rebar": 512}  # elsewhere, the size that `train` chose


def train_peer(dataset: Dataset, name: str, model: str, minutes: float) -> tuple[float, dict]:
    """Stock Ultralytics on every core. Its last weights are scored by `evaluate`."""
    import torch

    from benchmarks.stock import train_stock

    began, imgsz = (
        time.perf_counter(),
        BASELINE_SIZES.get(name) or choose_input(Recipe(), dataset.subset("train")).imgsz,
    )
    every_core = {"on_train_start": lambda _: torch.set_num_threads(cores())}
    samples, found = dataset.subset("val", "test").samples, []
    with tempfile.TemporaryDirectory() as scratch:
        model = describe_peer(Path(scratch)) if model == PRETRAINED_PEER else model
        peer = train_stock(dataset, model, Path(scratch), every_core, time=minutes / 60, imgsz=imgsz, **BASELINE_RECIPE)
        for sample in samples:
            bgr = load_image(sample, dataset.intensity)[..., ::-1].copy()
            boxes = peer.predict(bgr, imgsz=imgsz, conf=0.001, max_det=1000, verbose=False)[0].boxes.numpy()
            found.append((boxes.xyxy, boxes.conf, boxes.cls.astype(int)))
    frame = predictions_frame([sample.name for sample in samples], dataset.classes, found)
    return time.perf_counter() - began, evaluate(dataset, frame, split="test").summary()


def train_checkout(dataset: Dataset, checkout: Path, out: Path, minutes: float, flags: str = "") -> tuple[float, dict]:
    """The seconds and the scores of that code's `train`, on a plain COCO copy that stays beside the run."""
    start = "import sys, runpy; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('nodule_data', None, '__main__')"
    data = out.with_name(f"{out.name}-data")
    shutil.rmtree(data, ignore_errors=True)
    write_dataset(dataset, data, "coco")
    (data / "nodule-data.json").unlink()  # an earlier version refuses a newer manifest
    options = ["--minutes", str(minutes), "--device", "cpu", "--overwrite", "--json", *shlex.split(flags)]
    timing = run([sys.executable, "-c", start, checkout, "train", data, "--out", out, *options])
    return timing.seconds, json.loads(timing.stdout)["test"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=Path, default=SCRATCH / "runs", help="where the runs are left")
    parser.add_argument("--ours", type=float, metavar="MINUTES")
    parser.add_argument("--flags", default="", help="more flags for our `train`")
    parser.add_argument("--earlier", nargs=2, metavar=("CHECKOUT", "MINUTES"), help="the code in this folder")
    parser.add_argument("--peer", type=float, metavar="MINUTES")
    parser.add_argument("--peer-model", default=PRETRAINED_PEER, help="or a stock .yaml or .pt")
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        dataset, trained = splits_of(args.data / name), {}
        if args.ours:
            trained["This code"] = train_checkout(dataset, THIS_CHECKOUT, args.runs / name, args.ours, args.flags)
        if args.earlier:
            checkout, minutes = Path(args.earlier[0]), float(args.earlier[1])
            trained[checkout.name] = train_checkout(dataset, checkout, args.runs / f"{name}-earlier", minutes)
        if args.peer:
            trained[args.peer_model] = train_peer(dataset, name, args.peer_model, args.peer)
        for trainer, (seconds, test) in trained.items():
            scores = (f"{test[key]:.3f}" for key in KEYS)
            rows.append((name, trainer, round(seconds), *scores, test["plates"]["count_error"]))
    print_table(("Set", "Trainer", "Seconds", "mAP@0.5", "mAP@0.5:0.95", "Precision", "Recall", "Count error"), rows)


if __name__ == "__main__":
    main()
