"""`train`: from a dataset to a finished, scored run. Torch is imported only once the input has been checked."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from nodule_data.converters.read import Data, read_dataset, read_with_errors
from nodule_data.curation.flips import expand
from nodule_data.curation.split.split import split, training_splits
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.dataset.pixels import fit_intensity
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, fingerprint, is_run
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_file, side_file
from nodule_data.system.output import StrPath, check_destination, exclusive
from nodule_data.train.practice_images import can_use_practice, practice_images, with_practice
from nodule_data.train.recipe_files import asked_recipe, given_settings

log = logging.getLogger(__name__)

_MAY_CHANGE = ("batch", "frozen_batch", "device", "amp")  # on resuming: the machine may be another


def train_model(
    data: StrPath | Sequence[StrPath] | Dataset,
    out: StrPath,
    *,
    recipe: Recipe | StrPath | None = None,
    model: str | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    imgsz: int | None = None,
    seed: int | None = None,
    grades: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    options: ReadOptions | None = None,
    start: Run | StrPath | None = None,
    sampling: Mapping[str, float] | None = None,
    score: bool = True,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Split if needed, train, then predict and evaluate val and test. `minutes` covers all of that.

    `grades` are texts as `--grades` takes them. `settings` are any fields of `Recipe`. `start` is a run whose weights
    to begin from. `sampling` gives images, by name, a weight other than 1. `resume` goes on with an unfinished run at
    `out`, and leaves a finished one as it is.
    """
    started = time.time()
    extras.require("train")
    named = {"model": model, "epochs": epochs, "minutes": minutes, "imgsz": imgsz, "seed": seed, "grades": grades}
    asked = asked_recipe(recipe, settings, **named)
    parent = start if start is None or isinstance(start, Run) else Run.open(start)
    earlier = Run.open(out, unfinished=True) if resume and is_run(out) else None
    if earlier is not None:
        asked = _resumed_recipe(earlier, asked, given_settings(recipe, settings, **named))
    elif is_run(out) and not overwrite and not Run.open(out, unfinished=True).record.finished:
        raise NoduleError(f"{out}: holds an unfinished run. Pass --resume to continue, or --overwrite to start again.")
    else:
        check_destination(out, overwrite, kind="run")
    dataset = training_data(read_dataset(data, options), asked, parent)
    practice = practice_images(dataset, _unlabelled(data, options)) if can_use_practice(dataset) else []
    dataset = with_practice(dataset, practice)
    if earlier is not None and fingerprint(dataset) != earlier.record.fingerprint:
        raise NoduleError(f"{out}: was started on other images or labels. Pass --overwrite alone to start again.")
    if earlier is not None and earlier.record.finished:
        log.info("%s: has finished already.", out)
        return earlier
    if not all(0 < weight < math.inf for weight in (sampling or {}).values()):
        raise NoduleError("Each sampling weight must be a number above 0.")

    from nodule_data.train.fit.finish import finish_run
    from nodule_data.train.fit.start import start_run
    from nodule_data.train.fit.team import run_training
    from nodule_data.train.unused_gpu import warn_once

    if asked.device is None:
        warn_once()
    if earlier is None:
        start_run(dataset, out, asked, options or ReadOptions(), parent, sampling or {}, overwrite, practice)
    run = Run(Path(out).resolve())
    with exclusive(out):
        if earlier is not None:
            log.info("Resuming %s.", out)
            run.save_record(replace(run.record, recipe=asked))
            run.save_dataset(dataset)  # the images may have moved
            for leftover in run.folder.glob(".*.partial"):  # of a write that a kill cut short
                with side_file():
                    delete_file(leftover)
        try:
            run_training(run, started)
            finish_run(run, score, started)
        except KeyboardInterrupt:
            log.warning("Stopped. Run the same command with --resume to continue from the last checkpoint.")
            raise
    return run


def _unlabelled(data: Data, options: ReadOptions | None) -> list[Sample]:
    options = options or ReadOptions()
    if options.unlabelled == "skip":
        options = replace(options, unlabelled="keep")
    return [sample for sample in read_with_errors(data, options).samples if not sample.labelled]


def training_data(dataset: Dataset, recipe: Recipe, parent: Run | None = None) -> Dataset:
    """Split and flipped for training. What `parent` learned is never held out, and what it held out stays so."""
    dataset = replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.labelled))
    source = ", ".join(dataset.sources) or "The data"
    if not dataset.box_count:
        raise NoduleError(f"{source}: has no boxes to learn from. Label some defects first.")
    if recipe.split and set(dataset.splits) == {UNSPLIT}:
        dataset = split(dataset, recipe.split, recipe.seed, keep=parent)
    dataset = training_splits(dataset, recipe.seed, keep=parent)
    train = dataset.subset("train")
    learned = {box.label for sample in train.samples for box in sample.boxes if not box.crowd}
    if not learned:
        raise NoduleError(f"{source}: the train split has no boxes to learn from. Split the data again.")
    if unseen := [name for name in dataset.classes if name not in learned]:
        log.warning("The train split has no box of %s, so the model will not find any.", ", ".join(unseen))
    if "val" not in dataset.splits:
        log.warning("No image is held out, so the figures below are from the training images, and are not a test.")
    elif not dataset.subset("val").box_count:
        log.warning("The val split has no boxes, so the last weights are kept and thresholds are not tuned.")
    dataset = replace(dataset, intensity=dataset.intensity or fit_intensity(train.samples))
    # A run that is repeated on its own data has its flipped copies already.
    if recipe.expand and not any(sample.transform for sample in train.samples):
        return expand(dataset, recipe.expand)
    return dataset


def _resumed_recipe(run: Run, asked: Recipe, names: set[str]) -> Recipe:
    """The run's own recipe. A setting that contradicts it is refused, not ignored."""
    own = run.record.recipe
    given = {name: value for name, value in asdict(asked).items() if name in names and value is not None}
    for name, value in given.items():
        if name not in _MAY_CHANGE and value != getattr(own, name):
            raise NoduleError(
                f"{run.folder}: was started with {name} {getattr(own, name)}, not {value}. "
                "Resume with the same settings, or pass --overwrite alone to start again."
            )
    return replace(own, **given)
