"""How many planted label errors `suspects` finds, beside cleanlab and FiftyOne on the same predictions.

The fold models train on the corrupted labels. Their predictions are kept in `--work`, so that a second call only
ranks. Needs `pip install cleanlab`.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from benchmarks.harness import DATA, SCRATCH
from benchmarks.label_noise import corrupt, hits, recall_at
from benchmarks.label_peers import cleanlab_flags, fiftyone_flags
from nodule_data.converters.predictions.frame import read_predictions, write_predictions
from nodule_data.converters.read import read_dataset
from nodule_data.curation.split.split import training_splits
from nodule_data.evaluation.suspects.ranking import rank_suspects
from nodule_data.evaluation.suspects.suspicion import KINDS
from nodule_data.workflows.predict import predict
from nodule_data.workflows.suspect_folds import FLOOR, Fold, plan_folds, predict_fold

RATE = 0.05
PEERS = {"cleanlab": cleanlab_flags, "FiftyOne": fiftyone_flags}


def _results(fold: Fold, part: str) -> Path:
    return fold.out.with_name(f"{fold.out.name.rpartition('-')[0]}-{part}.json")


def _train(fold: Fold) -> None:
    """The predictions on val are for working on the ranking without looking at the images reported."""
    held, val = predict_fold(fold), fold.learned.subset("val")
    write_predictions(predict(fold.out, val, conf=FLOOR), val, _results(fold, "val"))
    write_predictions(held, fold.held, _results(fold, "held"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--sets", nargs="+", default=["rebar", "alu-sheet", "neu-det"])
    parser.add_argument("--work", type=Path, default=SCRATCH / "label-errors")
    parser.add_argument("--minutes", type=float, default=10, help="for the three folds of one set")
    parser.add_argument("--epochs", type=int, help="for each fold, in place of --minutes")
    parser.add_argument("--folds", type=int, default=3, help="how many of the three folds to train and report")
    parser.add_argument("--images", type=int, help="rank only this many of the held-out images: the peers are slow")
    parser.add_argument("--jobs", type=int, default=1, help="folds to train at once, on a GPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", default=list(PEERS))
    args = parser.parse_args()
    os.environ["NODULE_DATA_REVIEW"] = str(args.work / "database")

    minutes = None if args.epochs else args.minutes
    sets = {name: corrupt(training_splits(read_dataset(args.data / name)), args.seed) for name in args.sets}
    folds = {
        name: plan_folds(noisy, args.work.resolve() / f"{name}-{args.seed}", {}, 3, minutes, args.epochs)[: args.folds]
        for name, (noisy, _) in sets.items()
    }
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        list(
            pool.map(_train, [fold for jobs in folds.values() for fold in jobs if not _results(fold, "held").exists()])
        )

    print(f"| Set | Ranking | Found at {RATE:.0%} false flags | {' | '.join(KINDS.values())} |\n{'|---' * 7}|")
    for name, (noisy, errors) in sets.items():
        train = replace(noisy, samples=tuple(sample for fold in folds[name] for sample in fold.held.samples))
        predictions = pd.concat([read_predictions(_results(f, "held"), train) for f in folds[name]], ignore_index=True)
        train = replace(train, samples=train.samples[: args.images])
        predictions = predictions[predictions.image.isin([sample.name for sample in train.samples])]
        suspects = rank_suspects(train, predictions)
        rows = {"nodule-data": recall_at(suspects, train, errors, RATE)}
        for peer in args.peers:
            tried = [recall_at(flags, train, errors, RATE) for flags in PEERS[peer](train, predictions)]
            rows |= {f"{peer}, defaults": tried[0], f"{peer}, best setting": max(tried, key=lambda row: row["all"])}
        for ranking, row in rows.items():
            print(f"| {name} | {ranking} | {' | '.join(f'{share:.1%}' for share in row.values())} |", flush=True)
        names = {sample.name for sample in train.samples}
        planted, hit = sum(error.image in names for error in errors), hits(suspects[suspects.likely], errors)
        print(f"<!-- {name}: {planted} errors; {len(hit)} called likely, which find {len(set(hit) - {-1})} -->")


if __name__ == "__main__":
    main()
