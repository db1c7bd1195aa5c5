"""`label`, with a script that holds the true boxes in place of the person.

    python -m benchmarks.labelling edits [SET...]   # label all training images from nothing; also with `annotate`
    python -m benchmarks.labelling few [SET:N...]   # test mAP from N images that `label` chose, and from random ones
    python -m benchmarks.labelling copper           # one plate labelled, two pre-labelled

The defaults are the full protocol, which takes hours. `--seeds 1 --steps 300` gives a first look in minutes.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

import nodule_data as nd
from benchmarks.harness import DATA, print_table
from nodule_data.annotation.overlaps import SAME_DEFECT, overlaps
from nodule_data.annotation.suggestions import MARK
from nodule_data.converters.labelme.writer import encode_box
from nodule_data.curation.split.split import training_splits
from nodule_data.dataset.model import Box, Dataset, Sample
from nodule_data.workflows.label.effort import count_edits

Budget = dict[str, Any]


def true_dataset(name: str) -> Dataset:
    return training_splits(nd.read_dataset(DATA / name))


@contextmanager
def bare_photographs(samples: Sequence[Sample], seed: int) -> Iterator[tuple[Path, dict[str, Sample]]]:
    """A project with the folder `photos`, and the truth by name. The seed's bytes change each file's digest."""
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        truth = {Path(sample.name).name: sample for sample in samples}
        for name, sample in truth.items():
            (photos / name).write_bytes(Path(sample.image).read_bytes() + bytes(seed))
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


def label_all(project: Path, truth: dict[str, Sample], settings: Budget) -> list[tuple[int, int, int]]:
    """For each batch: its images, boxes and edits."""
    batches, result = [], step(project, settings)
    while result.files:
        pages = [(Path(result.folder, file), truth[name].boxes) for file, name in result.files.items()]
        batches.append((len(pages), sum(len(boxes) for _, boxes in pages), sum(correct(*page) for page in pages)))
        print("images, boxes, edits:", *batches[-1], flush=True)
        if len(pages) == result.remaining:
            break
        result = step(project, settings)
    return batches


def annotate_all(project: Path, truth: dict[str, Sample], settings: Budget, batches: Sequence[int]) -> int:
    """The edits of `annotate --model`, `apply` and `train`. It starts with ten images, since `train` needs a val."""
    edits, run, left = 0, None, dict(truth)
    for number, size in enumerate([10, *batches]):
        first = None if run else random.Random(settings["seed"]).sample(sorted(truth), size)
        sent = nd.annotate(
            project / "photos", project / f"fixes{number}", model=run, images=first, limit=size, app=False
        )
        edits += sum(
            correct(Path(sent.folder, f), left.pop(name).boxes, "no defects") for f, name in sent.files.items()
        )
        nd.apply(sent.folder)
        if not left:
            break
        run = nd.train_model(project / "photos", project / f"run{number}", settings=settings, start=run)
    return edits


def edits(names: Sequence[str], budgets: Sequence[Budget], alone: bool) -> None:
    rows = []
    for name in names or ("rebar", "alu-sheet", "pitting", "neu-det"):
        train, ours, theirs = true_dataset(name).subset("train"), [], []
        for budget in budgets:
            with bare_photographs(train.samples, budget["seed"]) as (project, truth):
                batches = label_all(project, truth, budget)
            ours.append(sum(batch[2] for batch in batches) / train.box_count)
            if not alone:
                with bare_photographs(train.samples, budget["seed"]) as (project, truth):
                    later = [batch[0] for batch in batches[2:]]
                    theirs.append(annotate_all(project, truth, budget, later) / train.box_count)
        rows.append(
            (name, len(train.samples), train.box_count, *(f"{fmean(s):.1%}" if s else "" for s in (ours, theirs)))
        )
    print_table(("Set", "Images", "Boxes", "Edits with `label`", "With `annotate --model`"), rows)


def map50(run: str, dataset: Dataset, split: str) -> float:
    scored = dataset.subset(split)
    return nd.evaluate(scored, nd.predict(run, scored), split).summary()["map50"]


def few(cases: Sequence[str], budgets: Sequence[Budget], alone: bool, split: str) -> None:
    rows = []
    for name, _, count in (case.partition(":") for case in cases or ("rebar:1", "rebar:4", "neu-det:60")):
        dataset, chosen, by_chance = true_dataset(name), [], []
        train = dataset.subset("train").samples
        for budget in budgets:
            for scores in (chosen,) if alone else (chosen, by_chance):
                samples = train if scores is chosen else random.Random(budget["seed"]).sample(train, int(count))
                with bare_photographs(samples, budget["seed"]) as (project, truth):
                    result = step(project, budget, int(count))
                    for file, image in result.files.items():
                        correct(Path(result.folder, file), truth[image].boxes)
                    scores.append(map50(step(project, budget, 1).run, dataset, split))
        rows.append((name, count, *(f"{fmean(scores):.3f}" if scores else "" for scores in (chosen, by_chance))))
    print_table(("Set", "Labelled", f"mAP@0.5 on {split}, chosen", "Random"), rows)


def copper(budgets: Sequence[Budget]) -> None:
    plates = nd.read_dataset(DATA / "copper").samples
    plates = tuple(replace(s, boxes=tuple(replace(box, crowd=False) for box in s.boxes)) for s in plates)
    rows = []
    for budget in budgets:
        with bare_photographs(plates, budget["seed"]) as (project, truth):
            result = step(project, budget, 3)
            file, given = list(result.files.items())[budget["seed"] % 3]
            correct(Path(result.folder, file), truth[given].boxes)
            result = step(project, budget, 2)
            for file, name in result.files.items():
                shown, boxes = shown_in(Path(result.folder, file)), truth[name].boxes
                hits = overlaps(boxes, shown) >= SAME_DEFECT
                found, false = hits.any(1).sum(), len(shown) - hits.any(0).sum()
                rows.append((f"{given} ({len(truth[given].boxes)})", name, f"{found} of {len(boxes)}", false))
    print_table(("Labelled (nodules)", "Pre-labelled", "Found", "False boxes"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("edits", "few", "copper"))
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, help="for each lesson. Default: 1 for edits, else 10")
    parser.add_argument("--steps", type=int, help="in place of minutes, for figures that do not depend on the machine")
    parser.add_argument("--alone", action="store_true", help="leave out what `label` is compared with")
    parser.add_argument("--split", default="test", help="val, for tuning")
    asked = parser.parse_args()
    budget = (
        {"steps": asked.steps} if asked.steps else {"minutes": asked.minutes or (1 if asked.what == "edits" else 10)}
    )
    budgets = [budget | {"seed": seed} for seed in range(asked.seeds)]
    if asked.what == "edits":
        edits(asked.cases, budgets, asked.alone)
    elif asked.what == "few":
        few(asked.cases, budgets, asked.alone, asked.split)
    else:
        copper(budgets)


if __name__ == "__main__":
    main()
