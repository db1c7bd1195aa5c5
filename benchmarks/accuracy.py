"""Accuracy on test for a budget in minutes, with default flags, and that of a baseline or an earlier version.

python -m benchmarks.accuracy neu-det rebar --minutes 10
python -m benchmarks.accuracy neu-det rebar alu-sheet --minutes 3 --baseline 15 [--baseline-model yolo11n.pt]
python -m benchmarks.accuracy neu-det rebar --minutes 3 --earlier CHECKOUT --earlier-minutes 6
python -m benchmarks.accuracy neu-det --minutes 60 --flags="--model nodule-s"
"""

import argparse
import json
import shlex
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import DATA, NODULE_DATA, SCRATCH, print_table, run
from benchmarks.pretrained_peer import describe_peer
from nodule_data import Run, evaluate, load_image
from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.converters.write import write_dataset
from nodule_data.system.parallel import cores

PRETRAINED_PEER = "mobilenetv4-yolo11"
KEYS = ("map50", "map", "precision", "recall")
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


def baseline(ours: Run, name: str, model: str, minutes: float) -> dict:
    """Stock Ultralytics on every core and the same splits. Its last weights are scored by `evaluate`."""
    import torch

    from benchmarks.stock import train_stock

    dataset, imgsz = ours.dataset, BASELINE_SIZES.get(name, ours.record.recipe.imgsz)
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
    return evaluate(dataset, frame, split="test").summary()


def earlier_version(ours: Run, checkout: Path, minutes: float) -> tuple[float, dict]:
    """The seconds and the scores of that code's `train`, on a COCO copy of the same splits."""
    start = "import sys, runpy; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('nodule_data', None, '__main__')"
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data"), Path(scratch, "run")
        write_dataset(ours.dataset.subset("train", "val", "test"), data, "coco")
        (data / "nodule-data.json").unlink()  # an earlier version refuses a newer manifest
        flags = ["--minutes", str(minutes), "--device", "cpu", "--json"]
        timing = run([sys.executable, "-c", start, checkout, "train", data, "--out", out, *flags])
    return timing.seconds, json.loads(timing.stdout)["test"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=Path, default=SCRATCH / "runs", help="where the runs are left")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--flags", default="", help="more flags for `train`")
    parser.add_argument("--baseline", type=float, metavar="MINUTES", help="train the baseline too")
    parser.add_argument("--baseline-model", default=PRETRAINED_PEER, help="or a stock .yaml or .pt")
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT", help="train with the code in this folder too")
    parser.add_argument("--earlier-minutes", type=float, default=6)
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        out = args.runs / name
        flags = ["--minutes", str(args.minutes), "--device", "cpu", "--overwrite", "--json", *shlex.split(args.flags)]
        timing = run([*NODULE_DATA, "train", args.data / name, "--out", out, *flags])
        result = json.loads(timing.stdout)
        trained = [(result["recipe"]["model"], timing.seconds, result["test"])]
        if args.baseline:
            began = time.perf_counter()
            scores = baseline(Run.open(out), name, args.baseline_model, args.baseline)
            trained.append((args.baseline_model, time.perf_counter() - began, scores))
        if args.earlier:
            trained.append((args.earlier.name, *earlier_version(Run.open(out), args.earlier, args.earlier_minutes)))
        rows += [(name, model, round(took), *(f"{test[key]:.3f}" for key in KEYS)) for model, took, test in trained]
    print_table(("Set", "Model", "Seconds", "mAP@0.5", "mAP@0.5:0.95", "Precision", "Recall"), rows)


if __name__ == "__main__":
    main()
