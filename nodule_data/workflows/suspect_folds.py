"""`suspects`: predict each image with a model that never saw it, and rank the labels that it contradicts."""

import hashlib
import logging
import math
from pathlib import Path
from typing import NamedTuple

import msgspec
import pandas as pd
from msgspec.structs import replace

from nodule_data.curation.split.split import assign_folds
from nodule_data.dataset.model import HELD_OUT, Dataset
from nodule_data.evaluation.metrics import quick_ap
from nodule_data.evaluation.report.run_files import score_run
from nodule_data.evaluation.suspects.ranking import rank_suspects, save_suspects
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, fingerprint
from nodule_data.system import extras
from nodule_data.system.cluster import spread
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_folder, side_file
from nodule_data.system.output import StrPath, exclusive
from nodule_data.train.train import train_model
from nodule_data.workflows.mirror_average import predict_mirrored

log = logging.getLogger(__name__)

DEFAULT_FOLDS = 3
DEFAULT_MINUTES = 10.0
FLOOR = 0.02  # of scores: weaker boxes say little, and a model that learned nothing makes thousands an image
_TRAINING_SHARE = 0.85  # of the time; the rest is for predicting, ranking and the report
_WEAK_MAP50 = 0.25  # such a model misses or misplaces most defects, whether their labels are right or wrong


class Fold(NamedTuple):
    """One job: train on `learned`, then predict `held`."""

    learned: Dataset
    held: Dataset
    out: Path
    recipe: Recipe


def find_suspects(
    run: Run | StrPath,
    minutes: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    ray: str | None = None,
    *,
    epochs: int | None = None,
) -> pd.DataFrame:
    """Rank a run's likely label errors, store them in the run, and add them to its report.

    `minutes` (10 unless `epochs` is given) is shared among the folds. After a stop, the same call goes on from there.
    """
    extras.require("train")
    run = run if isinstance(run, Run) else Run.open(run)
    if minutes is not None and not 0 < minutes < math.inf:
        raise NoduleError(f"--minutes {minutes:g}: give a number above 0.")
    scratch = run.folder / "folds"
    with exclusive(run.folder):
        recipe = replace(run.record.recipe, seed=seed, device=None)
        jobs = plan_folds(
            run.dataset, scratch, recipe, folds, minutes if minutes or epochs else DEFAULT_MINUTES, epochs
        )
        crossed = pd.concat(spread(predict_fold, jobs, ray), ignore_index=True)
        held = replace(run.dataset, samples=tuple(sample for job in jobs for sample in job.held.samples))
        _say_if_weak(held, crossed)
        suspects = rank_suspects(held, crossed)
        save_suspects(run, suspects)
        if set(run.scored_splits) - {"train"}:
            score_run(run)
        with side_file():
            delete_folder(scratch)
    return suspects


def _say_if_weak(held: Dataset, crossed: pd.DataFrame) -> None:
    if (map50 := quick_ap(held, crossed)[0]) < _WEAK_MAP50:
        log.warning(
            "These models score only %.2f mAP@0.5, which is too weak to judge the labels. Give more --minutes.", map50
        )


def plan_folds(
    dataset: Dataset,
    folder: Path,
    recipe: Recipe,
    folds: int | None,
    minutes: float | None,
    epochs: int | None = None,
) -> list[Fold]:
    """Jobs that between them hold out every image once. The data's own folds are used if they fit.

    Val and test are shared among the same models. So all labels are weighed together, and a lot is seen whole.
    """
    train, val = dataset.subset("train"), [sample for sample in dataset.samples if sample.split == "val"]
    own = {sample.fold for sample in train.samples}
    if None in own or len(own) < 2 or folds not in (None, len(own)):
        train = assign_folds(train, DEFAULT_FOLDS if folds is None else folds, recipe.seed)
    numbers = sorted({sample.fold or 0 for sample in train.samples})
    recipe = replace(recipe, epochs=epochs, steps=None, minutes=minutes and minutes * _TRAINING_SHARE / len(numbers))
    unseen = [sample for sample in without_flips(dataset).samples if sample.split in HELD_OUT]
    jobs = []
    for place, number in enumerate(numbers):
        learned = replace(dataset, samples=(*(s for s in train.samples if s.fold != number), *val))
        held = replace(
            dataset, samples=(*(s for s in train.samples if s.fold == number), *unseen[place :: len(numbers)])
        )
        # A fold that was stopped is resumed only by the very same job.
        key = hashlib.sha256(msgspec.json.encode([fingerprint(learned), recipe], order="sorted")).hexdigest()[:8]
        jobs.append(Fold(learned, without_flips(held), folder / f"{number + 1}-of-{len(numbers)}-{key}", recipe))
    return jobs


def predict_fold(fold: Fold) -> pd.DataFrame:
    """Training starts afresh: the run's own weights have seen the held-out labels."""
    log.info(
        "Fold %s, holding out %s images.", fold.out.name.rpartition("-")[0].replace("-", " "), len(fold.held.samples)
    )
    model = train_model(fold.learned, fold.out, recipe=fold.recipe, score=False, resume=True)
    return predict_mirrored(model, fold.held, FLOOR)


def without_flips(dataset: Dataset) -> Dataset:
    """A flipped copy would only repeat its original's suspects."""

    upright = {sample.origin.photograph for sample in dataset.samples if not sample.origin.mirrored}
    kept = (s for s in dataset.samples if not s.origin.mirrored or s.origin.photograph not in upright)
    return replace(dataset, samples=tuple(kept))
