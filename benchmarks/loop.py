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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from lxml import etree

from benchmarks.harness import DATA, NODULE_DATA, print_table, run
from nodule_data import read_dataset
from nodule_data.evaluation.overlap import iou_matrix

DELETED, BUDGET, IOU = 0.2, 1.25, 0.5


def command(*words: object) -> dict:
    timing = run([*NODULE_DATA, *map(str, words), "--json"])
    print(f"{timing.seconds:6.1f} s  nodule-data {words[0]} {Path(str(words[1])).name}", flush=True)
    return json.loads(timing.stdout)


def delete_boxes(source: Path, seed: int) -> dict[str, np.ndarray]:
    """Each training image's deleted boxes."""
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
    parser.add_argument("--fold-epochs", type=int, default=4)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="2 trains on the clean labels meanwhile")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", type=Path, help="a new folder that keeps the runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        work = args.work or Path(scratch)
        source = shutil.copytree(args.data / "rebar", work / "source", copy_function=shutil.copyfile)
        for folder in (source, *(path for path in source.rglob("*") if path.is_dir())):
            folder.chmod(0o755)
        deleted = delete_boxes(source, args.seed)
        damaged = {sample.name: set(sample.boxes) for sample in read_dataset(source).samples}
        budget = "--epochs", args.epochs, "--seed", args.seed

        def clean_rounds() -> dict:
            command("train", args.data / "rebar", "--out", work / "clean", *budget)
            return command("retrain", work / "clean", "--out", work / "clean2")

        def loop() -> tuple[list[tuple[int, bool]], dict, dict]:
            command("train", source, "--out", work / "run", *budget)
            command("suspects", work / "run", "--folds", args.folds, "--epochs", args.fold_epochs)
            sent = command("annotate", work / "run", "--out", work / "fixes", "--suspicion", 0.01, "--no-app")
            # The same extra training with no fixes, to tell its effect from theirs.
            control = command("retrain", work / "run", "--out", work / "unfixed")
            verdicts = review(work / "fixes", sent["files"], deleted)
            command("apply", work / "fixes", "--yes")
            return verdicts, command("retrain", work / "run", "--out", work / "run2"), control

        jobs = pool.submit(loop), pool.submit(clean_rounds)
        (verdicts, fixed, control), clean = jobs[0].result(), jobs[1].result()
        missing = dict(deleted)
        added = [(s.name, b) for s in read_dataset(source).samples for b in s.boxes if b not in damaged[s.name]]
        back = sum(take(missing, name, box.xyxy) for name, box in added)

    total = sum(map(len, deleted.values()))
    likely = [accepted for percent, accepted in verdicts if percent >= 50]
    print(f"\nDeleted {total:,}. Judged {len(verdicts):,} suggestions ({len(verdicts) / total:.2f} a deleted box).")
    print(f"Added {len(added):,} boxes to the source files: {back:,} came back ({back / total:.1%}).")
    print(f"From the default suspicion of 0.5 up: {len(likely) / total:.2f} a box, {sum(likely) / total:.1%} back.\n")
    rows = []
    for title, result, side in (
        ("Before: 20% deleted", fixed, "before"),
        ("After `apply` and `retrain`", fixed, "after"),
        ("`retrain` with no fixes", control, "after"),
        ("Clean labels", clean, "before"),
        ("Clean labels, and `retrain`", clean, "after"),
    ):
        (differences,) = (entry["differences"] for entry in result["comparison"]["runs"].values())
        key = "baseline" if side == "before" else "value"
        rows.append(
            [title, *(f"{differences[m][key]:.3f}" for m in ("recall", "precision", "map50", "map", "count_error"))]
        )
    print_table(["Training labels", "Recall", "Precision", "mAP@0.5", "mAP@0.5:0.95", "Count error"], rows)
    print("\nAfter against before:", json.dumps(next(iter(fixed["comparison"]["runs"].values()))["differences"]))


if __name__ == "__main__":
    main()
