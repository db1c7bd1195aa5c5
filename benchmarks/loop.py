"""The whole loop through the command line, on `rebar` with a fifth of its training boxes deleted.

A script stands in for the reviewer. It holds the deleted boxes, goes through the suggestions from the surest down,
accepts one that overlaps a deleted box at IoU 0.5, and stops after 1.25 suggestions for each deleted box.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from lxml import etree

from benchmarks.harness import DATA, NODULE_DATA, print_table, run
from nodule_data import read_dataset
from nodule_data.evaluation.overlap import iou_matrix

DELETED, BUDGET, IOU = 0.2, 1.25, 0.5
COLUMNS = {
    "recall": "Recall",
    "precision": "Precision",
    "map50": "mAP@0.5",
    "map": "mAP@0.5:0.95",
    "count_error": "Count error",
}


def command(*words: object) -> dict:
    timing = run([*NODULE_DATA, *map(str, words), "--json"])
    print(f"{timing.seconds:6.1f} s  nodule-data {words[0]} {Path(str(words[1])).name}", flush=True)
    return json.loads(timing.stdout)


def damaged_copy(clean: Path, source: Path, seed: int) -> dict[str, np.ndarray]:
    """Write the copy, and return each training image's deleted boxes."""
    shutil.copytree(clean, source, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in (source, *(path for path in source.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    train = read_dataset(source).subset("train").samples
    boxes = [(sample.name, box.id) for sample in train for box in sample.boxes]
    chosen = set(random.Random(seed).sample(boxes, round(DELETED * len(boxes))))
    deleted = {}
    for sample in train:
        gone = [box for box in sample.boxes if (sample.name, box.id) in chosen]
        tree = etree.parse(sample.origin.annotation)
        objects = tree.findall("object")
        for box in gone:
            tree.getroot().remove(objects[box.id])
        tree.write(sample.origin.annotation, encoding="utf-8")
        deleted[sample.name] = np.array([box.xyxy for box in gone]).reshape(-1, 4)
    return deleted


def take(missing: dict[str, np.ndarray], image: str, xyxy: list[float]) -> bool:
    """Strike off the deleted box that `xyxy` matches, if there is one."""
    overlap = iou_matrix(np.array([xyxy], float), missing.get(image, np.empty((0, 4))))[0]
    if not (overlap >= IOU).any():
        return False
    missing[image] = np.delete(missing[image], overlap.argmax(), 0)
    return True


def review(folder: Path, files: dict[str, str], deleted: dict[str, np.ndarray]) -> list[tuple[int, bool]]:
    """The suspicion in percent, and the verdict, of each suggestion that was judged."""
    pages = {file: json.loads((folder / file).read_bytes()) for file in files}
    suggestions = [
        (int(re.search(r"(\d+)%", shape["description"])[1]), file, shape)
        for file, page in pages.items()
        for shape in page["shapes"]
        if shape["label"].startswith("? ")
    ]
    suggestions.sort(key=lambda suggestion: -suggestion[0])
    missing, verdicts = dict(deleted), []
    for percent, file, shape in suggestions[: int(BUDGET * sum(map(len, deleted.values())))]:
        adds = not re.match(r"\? (move|delete|rename to) ", shape["label"])
        shape["flags"]["accept"] = adds and take(missing, files[file], [*shape["points"][0], *shape["points"][1]])
        verdicts.append((percent, shape["flags"]["accept"]))
    for file, page in pages.items():
        (folder / file).write_text(json.dumps(page))
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epochs", type=int, default=3, help="of each run")
    parser.add_argument("--fold-epochs", type=int, default=6)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--controls", action="store_true", help="also retrain with no fixes, and on clean labels")
    parser.add_argument("--work", type=Path, help="keeps the runs; the first round's are taken from it if there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        source, first, fixes = work / "source", work / "run", work / "fixes"
        deleted = damaged_copy(args.data / "rebar", source, args.seed)
        damaged = {sample.name: set(sample.boxes) for sample in read_dataset(source).samples}
        budget = "--epochs", args.epochs, "--seed", args.seed

        def train(data: Path, out: Path) -> None:
            if not (out / "metrics.json").exists():
                command("train", data, "--out", out, *budget, "--resume")

        def retrain(start: Path, name: str) -> Path:
            command("retrain", start, "--out", work / name, "--overwrite")
            return work / name

        train(source, first)
        runs = {"Before: 20% deleted": first}
        if not (first / "suspects.json").exists():
            command("suspects", first, "--folds", args.folds, "--epochs", args.fold_epochs)
        if args.controls:  # the same extra training, to tell its effect from that of the fixes
            runs["`retrain` with no fixes"] = retrain(first, "unfixed")
        shutil.rmtree(fixes, ignore_errors=True)
        sent = command("annotate", first, "--out", fixes, "--suspicion", 0.01, "--no-app")
        verdicts = review(fixes, sent["files"], deleted)
        command("apply", fixes, "--yes")

        missing, total = dict(deleted), sum(map(len, deleted.values()))
        added = [(s.name, b) for s in read_dataset(source).samples for b in s.boxes if b not in damaged[s.name]]
        back = sum(take(missing, name, box.xyxy) for name, box in added)
        likely = [accepted for percent, accepted in verdicts if percent >= 50]
        print(f"Deleted {total:,}. Judged {len(verdicts):,} suggestions ({len(verdicts) / total:.2f} a deleted box).")
        print(f"Added {len(added):,} boxes to the source files: {back:,} came back ({back / total:.1%}).")
        print(f"From suspicion 0.5 up: {len(likely) / total:.2f} a box, {sum(likely) / total:.1%} back.", flush=True)

        runs["After `apply` and `retrain`"] = retrain(first, "run2")
        train(args.data / "rebar", work / "clean")
        runs["Clean labels"] = work / "clean"
        if args.controls:
            runs["Clean labels, and `retrain`"] = retrain(work / "clean", "clean2")
        rows = []
        for title, folder in runs.items():
            test = json.loads((folder / "metrics.json").read_bytes())["test"]
            rows.append([title, *(f"{(test | test['plates'])[key]:.3f}" for key in COLUMNS)])
        print_table(["Training labels", *COLUMNS.values()], rows)


if __name__ == "__main__":
    main()
