"""Scoring a run, or any detector's predictions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from nodule_data.converters.predictions.arrays import Boxes, join, truth_boxes
from nodule_data.converters.predictions.frame import from_frame
from nodule_data.converters.predictions.names import listed
from nodule_data.converters.predictions.results import read_results
from nodule_data.dataset.grades import GivenGrades, default_grades, grades_for
from nodule_data.dataset.model import UNSPLIT, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.guesses import guess_notes, is_prelabelled_test, without_guesses
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.metrics import collection_paused
from nodule_data.evaluation.thresholds import choose_point, given_point
from nodule_data.evaluation.titles import split_title
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.plurals import counted

if TYPE_CHECKING:
    import pandas as pd


_SIZE_CHECKS = 50


@collection_paused()
def evaluate(
    source: StrPath | Run | Dataset,
    predictions: "StrPath | pd.DataFrame | None" = None,
    split: str | None = None,
    conf: float | Mapping[str, float] | None = None,
    iou: float = 0.5,
    recall: float | None = None,
    options: ReadOptions | None = None,
    grades: GivenGrades = None,
) -> Evaluation:
    """Score a run, or `predictions` against a dataset.

    `split` is test unless only others were predicted; "all" is every image. Without `conf`, each class's threshold is
    chosen on val: for the best F1, or for `recall`. `grades` change the run's limits, or those that suit the dataset.
    """
    check_settings(conf, iou, recall)
    run, dataset = _open(source, predictions, options)
    if predictions is None:
        assert run is not None
        name, (predicted, classes) = run.folder.name, _stored_predictions(run)
    elif isinstance(predictions, str | os.PathLike):
        name = Path(predictions).resolve().name
        predicted, classes = read_results(predictions, dataset, split, options)
    else:
        name, (predicted, classes) = "predictions", from_frame(predictions, dataset)
    dataset = msgspec.structs.replace(dataset, classes=classes)

    splits = np.array([sample.split for sample in dataset.samples])
    labelled = np.array([sample.labelled for sample in dataset.samples], bool)
    labelled &= ~(prelabelled := np.array([is_prelabelled_test(sample) for sample in dataset.samples], bool))
    if run and predictions is None:
        covered = run.scored_splits
        labelled &= np.array([sample.split in covered for sample in dataset.samples], bool)
        if split not in (None, UNSPLIT, *covered):
            raise NoduleError(f"{run.folder}: holds no predictions for {split}. Choose from: {', '.join(covered)}.")
    else:
        covered = sorted(set(splits[np.bincount(predicted.image, minlength=len(splits)) > 0].tolist()))
    split = split or default_split(covered or list(dataset.splits))

    def matched(split: str) -> tuple[Dataset, Matching]:
        chosen = labelled if split == UNSPLIT else labelled & (splits == split)
        if not chosen.any() and prelabelled[(splits == split) | (split == UNSPLIT)].any():
            raise NoduleError(
                f"All images of {split_title(split)} were pre-labelled by a model, so a score on them would only "
                "tell how alike two models are. Label some images without suggestions."
            )
        if not chosen.any():
            raise NoduleError(f"No labelled images in {split_title(split)}. The data has: {', '.join(dataset.splits)}.")
        samples = tuple(dataset.samples[position] for position in np.flatnonzero(chosen))
        truth = truth_boxes([without_guesses(sample) for sample in samples], classes)
        matching = Matching(truth, predicted.on_images(chosen).ranked(), len(classes), iou)
        return msgspec.structs.replace(dataset, samples=samples), matching

    scored, matching = matched(split)
    if conf is not None:
        point = given_point(conf, classes)
    elif "val" in covered and split != "val" and labelled[splits == "val"].any():
        point = choose_point(matched("val")[1], classes, "val", recall)
    else:
        point = choose_point(matching, classes, split, recall)
    cautions = _cautions(scored, split, covered, point.chosen_on)
    cautions += guess_notes([sample for sample in dataset.samples if split in (sample.split, UNSPLIT)])
    grades = grades_for(grades, run.card.grades if run and run.card else default_grades(dataset), classes)
    evaluation = Evaluation(
        name, scored, split, matching, point, grades, run, tuple(cautions), predicted_splits=tuple(covered)
    )
    if not run:
        return evaluation
    from nodule_data.runs.lineage import learned_images

    held_out = tuple(sample for sample in scored.samples if sample.split != "train")
    return evaluation.without(learned_images(run, msgspec.structs.replace(scored, samples=held_out)))


def check_settings(conf: object, iou: float, recall: float | None) -> None:
    if conf is not None and recall is not None:
        raise NoduleError("--conf and --recall both set the threshold. Give one of them.")
    for option, value in (("--iou", iou), ("--recall", recall)):
        if value is not None and not 0 < value <= 1:
            raise NoduleError(f"{option} {value:g}: give a number above 0 and at most 1.")


def _open(
    source: StrPath | Run | Dataset, predictions: object, options: ReadOptions | None
) -> tuple[Run | None, Dataset]:
    if isinstance(source, Run):
        return source, source.dataset
    if not isinstance(source, Dataset) and (is_run(source) or not Path(source).exists()):
        if predictions is None or is_run(source):
            return _open(Run.open(source), predictions, options)
    elif predictions is None:
        raise NoduleError(f"{source}: is not a run, so it needs predictions: nodule-data evaluate DATA PREDICTIONS.")
    if isinstance(source, Dataset):
        return None, source
    from nodule_data.converters.read import read_dataset

    dataset = read_dataset(source, options)
    _check_sizes(dataset)
    return None, dataset


def _check_sizes(dataset: Dataset) -> None:
    """Where declared sizes were trusted, open a few images: a detector that saw resized ones would score near 0."""
    from nodule_data.dataset.headers import read_header

    trusted = [sample for sample in dataset.samples if not sample.codec]
    for sample in trusted[:: 1 + len(trusted) // _SIZE_CHECKS]:
        if sample.embedded or not os.path.isfile(sample.image):
            continue
        width, height, *_ = read_header(sample.image)
        if (width, height) != (sample.width, sample.height):
            raise NoduleError(
                f"{sample.origin.annotation}: declares {sample.width}x{sample.height}, but {sample.name} is "
                f"{width}x{height}. Was it resized after labelling? `audit` lists all such images."
            )


def _stored_predictions(run: Run) -> tuple[Boxes, tuple[str, ...]]:
    parts = [read_results(run.predictions_file(split), run.dataset) for split in run.scored_splits]
    if not parts:
        raise NoduleError(
            f"{run.folder}: holds no predictions. Make them with `predict`, and evaluate DATA with those."
        )
    if any(classes != run.dataset.classes for _, classes in parts):
        raise NoduleError(f"{run.folder}: its predictions name classes that it was not trained on. Were they replaced?")
    return join([boxes for boxes, _ in parts]), run.dataset.classes


def default_split(covered: list[str]) -> str:
    return next((split for split in ("test", "val") if split in covered), covered[0] if len(covered) == 1 else UNSPLIT)


def _cautions(scored: Dataset, split: str, covered: list[str], chosen_on: str | None) -> list[str]:
    notes = []
    if chosen_on == split:
        remedy = "" if split == "val" else " Give predictions for a val split too, or --conf."
        notes.append(f"Thresholds were chosen on the images reported, so precision and recall are optimistic.{remedy}")
    elif chosen_on in scored.splits:
        notes.append(f"Thresholds were chosen on {chosen_on}, which is among the images reported.")
    if "train" in scored.splits:
        notes.append("Images of the train split are among those scored, so this is not a test of the model.")
    if unpredicted := [name for name in scored.splits if name not in covered]:
        where = " or ".join(unpredicted) if len(scored.splits) > 1 else split_title(unpredicted[0])
        notes.append(f"There are no predictions for {where}: every defect there counts as missed.")
    if skipped := sorted({finding.file for finding in scored.findings if finding.message.startswith("Left out: ")}):
        notes.append(f"--skip-bad left out what has errors in {counted(len(skipped), 'file')}: {listed(skipped)}.")
    return notes
