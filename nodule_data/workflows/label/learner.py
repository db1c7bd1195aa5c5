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

from nodule_data.curation.split.earlier import stand_ins
from nodule_data.curation.split.groups import find_groups
from nodule_data.dataset.model import HELD_OUT, Box, Dataset, Sample
from nodule_data.runs.lineage import lineage
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import exclusive
from nodule_data.system.parent import end_with
from nodule_data.train.practice_images import FEW_IMAGES, can_use_practice
from nodule_data.workflows.label.choice import teaching_order
from nodule_data.workflows.label.held_out import short_splits, tallies
from nodule_data.workflows.label.prelabels import prelabel
from nodule_data.workflows.label.threshold import THRESHOLDS, UNTRIED, Costs, cheapest, with_trial
from nodule_data.workflows.label.views import ALL_VIEWS, ONE_VIEW
from nodule_data.workflows.label.work import Work

LESSON = ".lesson.json"
_FORECAST = ".forecast.json"
_WIDE_ZOOM, _ROOMY_SIZE = 0.9, 576
_STUDIED = 40  # photographs that get all views in a lesson, unless more pages are wanted


class Lesson(records.Record, tag="lesson"):
    labelled: Dataset
    labels: str  # its fingerprint, taken before it is stored: a corner that was 0 comes back as 0.0
    pool: list[Sample]  # the photographs to pre-label
    on_pages: int  # so many of them, the first ones, are on a page already
    batch: int  # and so many more are wanted
    settings: dict[str, Any]  # of the recipe

    def can_teach(self, work: Work) -> bool:
        """Good plates alone teach only a model that has defects among its own images."""
        taught = [sample for sample in self.labelled.samples if sample.split not in HELD_OUT]
        return any(not box.crowd for sample in taught for box in sample.boxes) or bool(taught and work.parent)


class Forecast(records.Record, tag="forecast"):
    labels: str = ""  # the fingerprint of those that were learned
    model: str = ""  # empty: there is none yet
    suggestions: dict[str, list[Box]] = field(default_factory=dict)  # by digest, in the order that teaches most
    unreadable: list[str] = field(default_factory=list)  # digests
    placed: dict[str, tuple[str, int]] = field(default_factory=dict)  # of the run's images
    learned: set[str] = field(default_factory=set)  # digests, also of copies and of images learned without labels
    costs: Costs = UNTRIED


def placed(dataset: Dataset) -> dict[str, tuple[str, int]]:
    """By digest: each photograph's split and number of boxes."""
    return {sample.origin.digest or "": (sample.split, len(sample.boxes)) for sample in dataset.samples}


def load_forecast(work: Work) -> Forecast:
    path = work.folder / _FORECAST
    return records.load(path, Forecast) if path.exists() else Forecast()


def learn(work: Work, lesson: Lesson) -> None:
    with exclusive(work.folder / "learner"):
        work.settle_run()
        earlier = load_forecast(work)
        costs = earlier.costs
        if lesson.can_teach(work) and (lesson.labels != earlier.labels or not work.run_folder.exists()):
            if work.run:
                costs = _tried(work.run, lesson.labelled, costs)
            _train(work, lesson)
        run = work.run
        forecast = _forecast(run, lesson, cheapest(costs)) if run else _without_model(lesson)
        records.save(work.folder / _FORECAST, replace(forecast, labels=lesson.labels, costs=costs), indent=False)


def _tried(run: Run, labelled: Dataset, costs: Costs) -> Costs:
    """`costs`, with those of the images that were finished since `run` was trained."""
    known = placed(run.stored_dataset)
    new = [s for s in labelled.samples if s.digest not in known and s.split not in HELD_OUT]
    whole = [sample for sample in new if not any(box.crowd for box in sample.boxes)]
    trial = prelabel(run, whole[:_STUDIED], ALL_VIEWS, min(THRESHOLDS), least=1)
    return with_trial(costs, [(trial.proposals.suggestions.get(s.name, ()), s.boxes) for s in trial.readable])


def _without_model(lesson: Lesson) -> Forecast:
    order = teaching_order(lesson.pool, lesson.labelled.samples, {}, lesson.labelled.intensity)
    suggestions: dict[str, list[Box]] = {sample.digest or "": [] for sample in order}
    unreadable = [sample.digest or "" for sample in lesson.pool if sample.digest not in suggestions]
    return Forecast(suggestions=suggestions, unreadable=unreadable)


def _forecast(run: Run, lesson: Lesson, threshold: float) -> Forecast:
    """One view of many photographs puts them in order. Those that come next get all views."""
    wanted = lesson.on_pages + lesson.batch
    glance = prelabel(run, lesson.pool, ONE_VIEW, threshold, wanted)
    intensity = run.card.intensity if run.card else lesson.labelled.intensity
    order = teaching_order(glance.readable, lesson.labelled.samples, glance.proposals.urgency, intensity)
    on_pages = {sample.digest for sample in lesson.pool[: lesson.on_pages]}
    next_ones = sorted(order, key=lambda sample: sample.digest not in on_pages)[: max(wanted, _STUDIED)]
    study = prelabel(run, next_ones, ALL_VIEWS, threshold, wanted)
    boxes = glance.boxes() | study.boxes()
    return Forecast(
        model=run.model_name,
        suggestions={sample.digest or "": boxes[sample.name] for sample in order},
        unreadable=[sample.digest or "" for sample in glance.unreadable],
        placed=placed(run.stored_dataset),
        learned=_learned_or_related(run, order),
    )


def _learned_or_related(run: Run, waiting: list[Sample]) -> set[str]:
    """A copy of a learned image would be left out of val and test, after somebody has labelled it by hand."""
    dataset, learned = run.stored_dataset, [entry.sample for entry in lineage(run) if entry.learned]
    digests = {digest for sample in learned for digest in sample.contents}
    if not short_splits(tallies(placed(dataset).values())):
        return digests
    groups = find_groups([*waiting, *stand_ins(learned)], intensity=dataset.intensity).groups
    related = set(groups[len(waiting) :])
    return digests | {sample.digest or "" for sample, group in zip(waiting, groups, strict=False) if group in related}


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
    """A few images do not show how large or small a defect can be, so more zoom and detail are allowed for.

    A few defects do not show on what surfaces one can lie, so they are pasted onto others.
    """
    from nodule_data.train.fit.auto_settings import choose_input

    if len(labelled.samples) > FEW_IMAGES:
        return Recipe()
    usual, side = choose_input(Recipe(), labelled), max(max(s.width, s.height) for s in labelled.samples)
    imgsz = None if usual.tile else max(usual.imgsz or 0, min(side, _ROOMY_SIZE))
    return Recipe(zoom=_WIDE_ZOOM, calm=0.0, imgsz=imgsz, paste=0.0 if can_use_practice(labelled) else 1.0)


if __name__ == "__main__":
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))
    end_with(int(sys.argv[2]))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nodule_data").setLevel(logging.INFO)
    try:
        learn(Work(Path(sys.argv[1])), records.load(Path(sys.argv[1], LESSON), Lesson))
    except NoduleError as error:
        sys.exit(str(error))
