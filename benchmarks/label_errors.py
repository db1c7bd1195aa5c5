"""How many planted label errors `suspects` finds, beside cleanlab and FiftyOne on the same predictions.

The fold models train on labels that hold errors of every kind that has a name in the product. Their predictions are
kept in `--work`, so that a second call only ranks. A model never saw the labels of the images that it predicts, so
those are corrupted afresh for each trial. The peers need `pip install cleanlab`.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from benchmarks import label_habits as habits
from benchmarks.harness import DATA, SCRATCH, print_table
from benchmarks.label_noise import Error, corrupt, hits, recall_at
from benchmarks.label_peers import cleanlab_flags, fiftyone_flags
from nodule_data.converters.predictions.frame import read_predictions, write_predictions
from nodule_data.converters.read import read_dataset
from nodule_data.curation.split.split import training_splits
from nodule_data.dataset.model import HELD_OUT, Dataset
from nodule_data.evaluation.suspects.doubts import KINDS
from nodule_data.evaluation.suspects.ranking import rank_suspects
from nodule_data.evaluation.suspects.summary import lot_findings
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.workflows.suspect_folds import FLOOR, Fold, plan_folds, predict_fold

RATE = 0.05
PEERS = {"cleanlab": cleanlab_flags, "FiftyOne": fiftyone_flags}
UNTAUGHT: dict[str, Callable[[Dataset, int], habits.Corrupted]] = {
    "One box around two defects": habits.merge,
    "A lot shifted": habits.shift_lot,
    "A class left out of a lot": habits.skip_class_in_lot,
    "A class left out here and there": habits.skip_class_at_random,
    "One defect cut in two": habits.cut_in_two,
}


def _results(fold: Fold) -> Path:
    return fold.out.with_suffix(".json")


def _train(fold: Fold) -> None:
    write_predictions(predict_fold(fold), fold.held, _results(fold))


def crossed_predictions(dataset: Dataset, work: Path, args: argparse.Namespace) -> tuple[Dataset, pd.DataFrame]:
    """The held-out images with their true labels, and what models that learned from corrupted labels see in them."""
    noisy = dataset
    for spoil in (habits.merge, habits.shift_lot, habits.skip_class_in_lot, corrupt):
        noisy = spoil(noisy, 0)[0]
    folds = plan_folds(noisy, work.resolve(), Recipe(batch=args.batch, settle=4), 3, None, args.steps)[: args.folds]
    unseen = noisy.subset(*HELD_OUT).samples  # all of them, however few folds are trained
    for place, fold in enumerate(folds):
        held = replace(noisy, samples=fold.held.subset("train").samples + unseen[place :: len(folds)])
        folds[place] = fold._replace(held=held, recipe=replace(fold.recipe, epochs=None, steps=args.steps))
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        list(pool.map(_train, [fold for fold in folds if not _results(fold).exists()]))
    names = {sample.name for fold in folds for sample in fold.held.samples}
    held = replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.name in names))
    return held, pd.concat([read_predictions(_results(fold), fold.held) for fold in folds], ignore_index=True)


def _shares(rows: Sequence[dict[str, float]]) -> list[str]:
    means = pd.DataFrame(rows).mean()
    return [f"{means.get(kind, np.nan):.1%}" for kind in ("all", *KINDS)]


def taught_rows(dataset: Dataset, predictions: pd.DataFrame, args: argparse.Namespace) -> list[list[str]]:
    """`suspects` ranks all images together, as the command does. Only those of `--split` count."""
    scored = dataset.subset(args.split)
    names = [sample.name for sample in scored.samples[: args.images]]
    found: dict[str, list[dict[str, float]]] = {}
    for seed in args.seeds:
        noisy, errors = corrupt(dataset, seed)
        shown = replace(noisy, samples=tuple(sample for sample in noisy.samples if sample.name in names))
        rows = {"nodule-data": recall_at(rank_suspects(noisy, predictions), shown, errors, RATE)}
        for peer in args.peers:
            settings = PEERS[peer](shown, predictions[predictions.image.isin(names)])
            tried = [recall_at(flags, shown, errors, RATE) for flags in settings]
            rows |= {f"{peer}, defaults": tried[0], f"{peer}, best setting": max(tried, key=lambda row: row["all"])}
        for ranking, row in rows.items():
            found.setdefault(ranking, []).append(row)
    return [[ranking, *_shares(rows)] for ranking, rows in found.items()]


def _named(suspects: pd.DataFrame, errors: list[Error]) -> float:
    """The share of errors that a likely row calls by their own name."""
    named = suspects[suspects.likely & (suspects.pattern == errors[0].kind)]
    return len(set(hits(named, errors)) - {-1}) / len(errors)


def untaught_rows(dataset: Dataset, predictions: pd.DataFrame, args: argparse.Namespace) -> list[list[str]]:
    """One kind at a time. A lot lies across the splits, so all images count."""
    rows = []
    for title, spoil in UNTAUGHT.items():
        trials = []
        for seed in args.seeds:
            noisy, errors = spoil(dataset, seed)
            suspects = rank_suspects(noisy, predictions)
            trials.append((len(errors), recall_at(suspects, noisy, errors, RATE)["all"], _named(suspects, errors)))
            if spoil is habits.shift_lot:
                lot, offset = habits.lot_offset(dataset, seed)
                lots = [finding["message"] for finding in lot_findings(suspects)]
                print(f"<!-- {len(lot)} images shifted by {offset.round(1)}: {lots} -->")
        counts, *shares = np.transpose(trials)
        rows.append([title, f"{counts.sum():,.0f}", *(f"{np.average(s, weights=counts):.0%}" for s in shares)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", default=["rebar", "neu-det", "alu-sheet", "pitting"])
    parser.add_argument("--work", type=Path, default=SCRATCH / "label-errors")
    parser.add_argument("--runs", type=Path, help="holds a run named as each set: rank its val and test, with no folds")
    parser.add_argument("--steps", type=int, default=2000, help="for each fold")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--folds", type=int, default=3, help="how many of the three folds to train and report")
    parser.add_argument("--jobs", type=int, default=1, help="folds to train at once, on a GPU")
    parser.add_argument("--split", default="test", help="tune on val and train")
    parser.add_argument("--images", type=int, help="count only this many of its images: the peers are slow")
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13], help="one trial for each")
    parser.add_argument("--peers", nargs="*", default=[], choices=list(PEERS))
    parser.add_argument("--untaught", action="store_true", help="the other kinds, in place of the four")
    args = parser.parse_args()
    os.environ["NODULE_DATA_REVIEW"] = str(args.work / "database")

    rows = []
    for name in args.sets:
        if args.runs:
            run = Run.open(args.runs / name)
            held = run.dataset.subset(*HELD_OUT), run.predictions(*HELD_OUT).query(f"score >= {FLOOR}")
        else:
            held = crossed_predictions(training_splits(read_dataset(args.data / name)), args.work / name, args)
        rows += [[name, *row] for row in (untaught_rows if args.untaught else taught_rows)(*held, args)]
    found = f"Found at {RATE:.0%} false flags"
    header = ["Kind", "Errors", found, "Named"] if args.untaught else ["Ranking", found, *KINDS.values()]
    print_table(["Set", *header], rows)


if __name__ == "__main__":
    main()
