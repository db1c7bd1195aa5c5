"""`label`, with a script that holds the true boxes in place of the person.

    python -m benchmarks.labelling edits [SET...]   # label all training images from nothing; also with `annotate`
    python -m benchmarks.labelling few [SET:N...]   # test mAP from N labelled images, and what each part adds to it
    python -m benchmarks.labelling copper           # each plate labelled in turn, and the other two pre-labelled
    python -m benchmarks.labelling first            # seconds to the first suggestions on `rebar`. It needs a screen

The defaults are the full protocol, which takes hours. `--seeds 0 --ways label --set steps=300` takes minutes.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
from msgspec.structs import replace

import nodule_data as nd
from benchmarks.harness import DATA, NODULE_DATA, print_table
from nodule_data.annotation.overlaps import SAME_DEFECT, overlaps
from nodule_data.annotation.suggestions import MARK
from nodule_data.cli.options import parse_settings
from nodule_data.converters.labelme.writer import encode_box
from nodule_data.curation.split.split import training_splits
from nodule_data.dataset.geometry import area, clip, transform_box
from nodule_data.dataset.model import Box, Dataset, Sample
from nodule_data.runs.recipe import BUDGETS
from nodule_data.workflows.label.effort import count_edits
from nodule_data.workflows.label.pages import Offer, Pages
from nodule_data.workflows.label.work import Work

Budget = dict[str, Any]


def true_dataset(name: str) -> Dataset:
    return training_splits(nd.read_dataset(DATA / name))


@contextmanager
def bare_photographs(samples: Sequence[Sample], seed: int) -> Iterator[tuple[Path, dict[str, Sample]]]:
    """A project with the folder `photos`, and the truth by name. The seed's bytes change each file's digest."""
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        files = {Path(sample.image).read_bytes() + bytes(seed): sample for sample in samples}  # a copy counts once
        truth = {Path(sample.name).name: sample for sample in files.values()}
        for data, sample in files.items():
            (photos / Path(sample.name).name).write_bytes(data)
        yield Path(scratch), truth


def shown_in(file: Path) -> list[Box]:
    shapes = json.loads(file.read_bytes())["shapes"]
    return [Box(s["label"].removeprefix(MARK), (*s["points"][0], *s["points"][1])) for s in shapes]


def correct(file: Path, truth: Sequence[Box], flag: str = "done") -> int:
    """Keep each suggestion that overlaps a true box enough, as it is, and draw the rest. Returns the edits."""
    page, shown = json.loads(file.read_bytes()), shown_in(file)
    iou, shapes = overlaps(truth, shown), []
    for box, row in zip(truth, iou, strict=True):
        if len(row) and row.max() >= SAME_DEFECT:
            shapes.append(page["shapes"][best := row.argmax()] | {"label": box.label})
            iou[:, best] = 0
        else:
            shapes += encode_box(Box(box.label, box.xyxy))
    file.write_text(json.dumps(page | {"shapes": shapes, "flags": {flag: True}}))
    return count_edits(shown, truth)


def step(project: Path, settings: Budget, batch: int | None = None) -> Any:
    return nd.label(project / "photos", project / "work", app=False, batch=batch, settings=settings)


def finish(result: Any, truth: dict[str, Sample], flag: str = "done") -> int:
    """Correct every page that waits. Returns the edits."""
    edits = sum(correct(Path(result.folder, file), truth[name].boxes, flag) for file, name in result.files.items())
    boxes = sum(len(truth[name].boxes) for name in result.files.values())
    print(f"{len(result.files)} images, {boxes} boxes, {edits} edits", flush=True)
    return edits


def next_batch(labelled: int, largest: int) -> int:
    """As `label --no-app` does by itself, but up to any size."""
    return min(max(2 * labelled, 1), largest)


def label_all(project: Path, truth: dict[str, Sample], settings: Budget, largest: int) -> int:
    edits = labelled = 0
    while labelled < len(truth):
        result = step(project, settings, next_batch(labelled, largest))
        edits, labelled = edits + finish(result, truth), labelled + len(result.files)
    return edits


def annotate_all(project: Path, truth: dict[str, Sample], settings: Budget, largest: int) -> int:
    """The edits of `annotate --model`, `apply` and `train`. It starts with nine images, since `train` needs a val."""
    photos, first = project / "photos", random.Random(settings["seed"]).sample(sorted(truth), 9)
    sent = nd.annotate(photos, project / "fixes", images=first, app=False)
    edits, labelled, run = finish(sent, truth, "no defects"), len(first), None
    while labelled < len(truth):
        nd.apply(sent.folder)
        run = nd.train_model(photos, project / f"run{labelled}", settings=settings, start=run)
        limit = next_batch(labelled, largest)
        sent = nd.annotate(photos, project / f"fixes{labelled}", model=run, limit=limit, app=False)
        edits, labelled = edits + finish(sent, truth, "no defects"), labelled + len(sent.files)
    return edits


def summary(values: Sequence[float], form: str) -> str:
    return f"{fmean(values):{form}} ({', '.join(format(value, form) for value in values)})"


def edits(names: Sequence[str], budgets: Sequence[Budget], ways: Sequence[str], largest: int) -> None:
    loops, rows = {"label": label_all, "annotate": annotate_all}, []
    for name, way in product(names or ("rebar", "alu-sheet", "pitting", "neu-det"), ways or loops):
        train, shares = true_dataset(name).subset("train"), []
        for budget in budgets:
            with bare_photographs(train.samples, budget["seed"]) as (project, truth):
                boxes = sum(len(sample.boxes) for sample in truth.values())
                shares.append(loops[way](project, truth, budget, largest) / boxes)
            print(f"{name}, {way}, seed {budget['seed']}: {shares[-1]:.1%}", flush=True)
        rows.append((name, len(truth), boxes, way, summary(shares, ".1%")))
    print_table(("Set", "Images", "Boxes", "Loop", "Edits (each seed)"), rows)


def score_from_few(dataset: Dataset, count: int, way: str, settings: Budget, split: str) -> float:
    """`label` chooses the images and has the others beside them. `random` chooses by chance; `alone` has no others."""
    with bare_photographs(dataset.subset("train").samples, settings["seed"]) as (project, truth):
        photos, aside = project / "photos", project / "aside"
        aside.mkdir()
        if way == "random":
            for name in random.Random(settings["seed"]).sample(sorted(truth), len(truth) - count):
                (photos / name).rename(aside / name)
        finish(result := step(project, settings, count), truth)
        for file in aside.iterdir():
            file.rename(photos / file.name)
        if way == "alone":
            for name in truth.keys() - result.files.values():
                (photos / name).unlink()
        scored = dataset.subset(split)
        return nd.evaluate(scored, nd.predict(step(project, settings, 1).run, scored), split).summary()["map50"]


def few(cases: Sequence[str], budgets: Sequence[Budget], ways: Sequence[str], split: str) -> None:
    rows = []
    for case, way in product(cases or ("rebar:1", "rebar:4", "neu-det:60"), ways or ("label", "random", "alone")):
        name, _, count = case.partition(":")
        dataset, scores = true_dataset(name), []
        for budget in budgets:
            scores.append(score_from_few(dataset, int(count), way, budget, split))
            print(f"{case}, {way}, seed {budget['seed']}: {scores[-1]:.3f}", flush=True)
        rows.append((name, count, way, summary(scores, ".3f")))
    print_table(("Set", "Labelled", "Way", f"mAP@0.5 on {split} (each seed)"), rows)


def copper(budgets: Sequence[Budget]) -> None:
    plates = nd.read_dataset(DATA / "copper").samples
    plates = tuple(replace(s, boxes=tuple(replace(box, crowd=False) for box in s.boxes)) for s in plates)
    rows = []
    for budget, given in product(budgets, (Path(plate.name).name for plate in plates)):
        with bare_photographs(plates, budget["seed"]) as (project, truth):
            result = step(project, budget, 3)
            file = next(file for file, name in result.files.items() if name == given)
            correct(Path(result.folder, file), truth[given].boxes)
            result = step(project, budget, 2)
            for file, name in result.files.items():
                shown, boxes = shown_in(Path(result.folder, file)), truth[name].boxes
                hits = overlaps(boxes, shown) >= SAME_DEFECT
                found, false = int(hits.any(1).sum()), len(shown) - int(hits.any(0).sum())
                rows.append((budget["seed"], given, name, f"{found} of {len(boxes)}", false))
                print(*rows[-1], sep=", ", flush=True)
    print_table(("Seed", "Labelled", "Pre-labelled", "Found", "False boxes"), rows)


def wait_for_page(work: Work, number: int, process: psutil.Popen) -> tuple[Offer, Path]:
    while process.poll() is None:
        pages = Pages(work)
        for offer in pages.offers:
            if offer.number == number and pages.file(offer).exists():
                return offer, pages.file(offer)
        time.sleep(0.25)
    raise RuntimeError(f"`label` exited with {process.returncode}.")


def first(settings: Budget) -> None:
    """Labelme opens a part of a plate, which is labelled at once. Then the whole plate comes, with suggestions."""
    with bare_photographs(true_dataset("rebar").subset("train").samples, settings["seed"]) as (project, truth):
        work, began = Work(project / "work"), time.perf_counter()
        flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
        with psutil.Popen([*NODULE_DATA, "label", project / "photos", "--out", work.folder, *flags]) as process:
            try:
                offer, file = wait_for_page(work, 1, process)
                opened, boxes, part = time.perf_counter(), truth[offer.photograph.name].boxes, offer.part
                moved = (transform_box(box, part) for box in boxes)
                cut = ((replace(box, xyxy=clip(box.xyxy, part.width, part.height)), area(box.xyxy)) for box in moved)
                drawn = correct(file, [box for box, whole in cut if area(box.xyxy) > whole / 2])
                offer, file = wait_for_page(work, 2, process)
                row = opened - began, drawn, time.perf_counter() - opened, len(boxes), count_edits(offer.shown, boxes)
            finally:
                process.kill()
    print_table(("Seconds to the part", "Its boxes", "Seconds to suggestions", "The plate's boxes", "Edits"), [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("edits", "few", "copper", "first"))
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1, 2))
    parser.add_argument("--set", action="append", help="for each lesson. Default: minutes=10 for few, else minutes=1")
    parser.add_argument("--ways", nargs="+", help="edits: label, annotate. few: label, random, alone. Default: all")
    parser.add_argument("--largest", type=int, default=40, help="images in a batch, for edits")
    parser.add_argument("--split", default="test", help="val, for tuning")
    asked = parser.parse_args()
    settings = parse_settings(asked.set)
    if not settings.keys() & set(BUDGETS):
        settings["minutes"] = 10 if asked.what == "few" else 1
    budgets = [settings | {"seed": seed} for seed in asked.seeds]
    if asked.what == "edits":
        edits(asked.cases, budgets, asked.ways, asked.largest)
    elif asked.what == "few":
        few(asked.cases, budgets, asked.ways, asked.split)
    elif asked.what == "copper":
        copper(budgets)
    else:
        for budget in budgets:
            first(budget)


if __name__ == "__main__":
    main()
