"""Learn from the labels so far, then pre-label the waiting photographs and put them in order.

As a program, this does one lesson in the background: on one core, at low priority, and only while its parent lives.
"""

import logging
import sys
from pathlib import Path
from typing import Any

import psutil
from msgspec import field
from msgspec.structs import replace

from nodule_data.annotation.suggestions import Proposals, from_predictions
from nodule_data.dataset.model import HELD_OUT, Box, Dataset, Sample
from nodule_data.runs.lineage import lineage
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, fingerprint
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import exclusive
from nodule_data.system.parent import end_with
from nodule_data.train.practice_images import FEW_IMAGES
from nodule_data.workflows.label.choice import teaching_order
from nodule_data.workflows.label.work import Work

LESSON = ".lesson.json"
_FORECAST = ".forecast.json"
_WIDE_ZOOM, _ROOMY_SIZE = 0.9, 576
_UNTESTED_CONF = 0.4  # at most, with no val: a threshold that suits the training images is too high for others


class Lesson(records.Record, tag="lesson"):
    labelled: Dataset
    pool: list[Sample]  # the photographs to pre-label
    settings: dict[str, Any]  # of the recipe

    @property
    def can_teach(self) -> bool:
        return any(not box.crowd for s in self.labelled.samples if s.split not in HELD_OUT for box in s.boxes)


class Forecast(records.Record, tag="forecast"):
    labels: str = ""  # the fingerprint of those that were learned
    model: str = ""  # empty: there is none yet
    suggestions: dict[str, list[Box]] = field(default_factory=dict)  # by digest, in the order that teaches most
    unreadable: list[str] = field(default_factory=list)  # digests
    placed: dict[str, tuple[str, int]] = field(default_factory=dict)  # of the run's images
    learned: set[str] = field(default_factory=set)  # digests, also of images that were learned without labels


def placed(dataset: Dataset) -> dict[str, tuple[str, int]]:
    """By digest: each photograph's split and number of boxes."""
    return {sample.origin.digest or "": (sample.split, len(sample.boxes)) for sample in dataset.samples}


def load_forecast(work: Work) -> Forecast:
    path = work.folder / _FORECAST
    return records.load(path, Forecast) if path.exists() else Forecast()


def learn(work: Work, lesson: Lesson) -> None:
    labels = fingerprint(lesson.labelled)
    with exclusive(work.folder / "learner"):
        work.settle_run()
        if lesson.can_teach and (labels != load_forecast(work).labels or not work.run_folder.exists()):
            _train(work, lesson)
        run, dataset = work.run, lesson.labelled
        intensity = run.card.intensity if run and run.card else dataset.intensity
        readable, proposals = _predict(run, lesson.pool) if run else (lesson.pool, Proposals({}, {}))
        suggestions = {
            sample.digest or "": [one.box for one in proposals.suggestions.get(sample.name, ())]
            for sample in teaching_order(readable, dataset.samples, proposals.urgency, intensity)
        }
        unreadable = [sample.digest or "" for sample in lesson.pool if sample.digest not in suggestions]
        forecast = Forecast(labels, "", suggestions, unreadable)
        if run:
            learned = {digest for entry in lineage(run) if entry.learned for digest in entry.sample.contents}
            forecast = replace(forecast, model=run.model_name, placed=placed(run.stored_dataset), learned=learned)
        records.save(work.folder / _FORECAST, forecast, indent=False)


def _train(work: Work, lesson: Lesson) -> None:
    from nodule_data.train.train import train_model
    from nodule_data.workflows.retrain import rebuild

    if parent := work.parent:  # the photographs are among its lots. Without its own images, it would forget them
        dataset, recipe = rebuild(parent), replace(parent.record.recipe, device=None)
    else:
        begun = {sample.digest for sample in lesson.labelled.samples}
        unlabelled = (sample for sample in lesson.pool if sample.digest not in begun)
        dataset = replace(lesson.labelled, samples=(*lesson.labelled.samples, *unlabelled))
        recipe = _recipe_for(lesson.labelled)
    work.clear_for_training()
    try:
        train_model(dataset, work.run_folder, recipe=recipe, settings=lesson.settings, start=work.run)
    finally:
        work.settle_run()


def _recipe_for(labelled: Dataset) -> Recipe:
    """A few images do not show how large or small a defect can be, so more zoom and detail are allowed for."""
    from nodule_data.train.fit.auto_settings import choose_input

    if len(labelled.samples) > FEW_IMAGES:
        return Recipe()
    usual, side = choose_input(Recipe(), labelled), max(max(s.width, s.height) for s in labelled.samples)
    return Recipe(zoom=_WIDE_ZOOM, imgsz=None if usual.tile else max(usual.imgsz or 0, min(side, _ROOMY_SIZE)))


def _predict(run: Run, pool: list[Sample]) -> tuple[list[Sample], Proposals]:
    """The photographs that can be decoded, and what the run makes of them."""
    from nodule_data.converters.predictions.frame import predictions_frame
    from nodule_data.inference.samples import prepare_sample
    from nodule_data.system.progress import track
    from nodule_data.workflows.models import open_model

    predictor = open_model(run)
    card = predictor.card
    highest = 1 if run.stored_dataset.tuning_split == "val" else _UNTESTED_CONF
    thresholds = {name: min(conf, highest) for name, conf in zip(card.classes, card.thresholds(), strict=True)}
    readable, found, lowest = [], [], min(thresholds.values()) / 2
    for sample in track(pool, "Pre-labelling", len(pool)):
        try:
            prepared = prepare_sample(card, sample)
        except NoduleError:
            continue
        readable.append(sample)
        found.append(next(predictor.predict_all([prepared], conf=lowest)).instances)
    predictions = predictions_frame([sample.name for sample in readable], card.classes, found)
    return readable, from_predictions(predictions, thresholds)


if __name__ == "__main__":
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))
    end_with(int(sys.argv[2]))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nodule_data").setLevel(logging.INFO)
    try:
        learn(Work(Path(sys.argv[1])), records.load(Path(sys.argv[1], LESSON), Lesson))
    except NoduleError as error:
        sys.exit(str(error))
