"""`label`, in Labelme or one step at a time."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from nodule_data.annotation import journal
from nodule_data.annotation.fix_folder import STORE
from nodule_data.curation.misplaced_labels import check_labels_in_place
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.lots import add_lots
from nodule_data.runs.recipe import BUDGETS
from nodule_data.runs.run import Run
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, exclusive
from nodule_data.system.screen import has_screen
from nodule_data.train.recipe_files import load_recipe
from nodule_data.workflows.label.learner import learn
from nodule_data.workflows.label.live import label_live
from nodule_data.workflows.label.photos import Photos
from nodule_data.workflows.label.result import Labelling
from nodule_data.workflows.label.session import Session
from nodule_data.workflows.label.work import Work, is_work
from nodule_data.workflows.models import run_behind

log = logging.getLogger(__name__)

MINUTES = 1.0
_AHEAD = 5
_LARGEST_BATCH = 40


def label(
    photos: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    app: bool = True,
    batch: int | None = None,
    minutes: float | None = None,
    model: StrPath | Run | None = None,
    undo: bool = False,
    settings: Mapping[str, Any] | None = None,
    options: ReadOptions | None = None,
) -> Labelling:
    """Label `photos` with the help of a model that learns from each finished image. The same call goes on later.

    Without `app`, this is one step: take in the finished pages, learn for `minutes`, and have `batch` pages waiting.
    `model` is a run to start from. `settings` are fields of the recipe. `undo` only takes back the last intake.
    """
    extras.require("train")
    if batch is not None and batch < 1:
        raise NoduleError(f"--batch {batch}: give a number from 1.")
    if undo and not is_work(out):
        raise NoduleError(f"{out}: is not a folder of `label`, so there is nothing to undo.")
    if app and not undo:
        extras.require("annotate")
        if not has_screen():
            raise NoduleError("There is no screen here. Pass --no-app, and open the pages on another machine.")
    settings, parent = _with_budget(settings or {}, minutes), _parent(model) if model else None
    if is_work(out):
        journal.recover(Path(out).resolve() / STORE)
    source = Photos([photos] if isinstance(photos, str | PathLike) else photos, options or ReadOptions())
    dataset = source.read()
    work = Work.open(out, dataset.sources)
    with exclusive(out):
        if parent and parent != work.run and parent != work.parent:
            if work.run:
                raise NoduleError(f"{out}: has a model already. Leave --model out, or choose another folder.")
            work.set_parent(parent)
        if work.parent:
            add_lots(work.parent, dataset.originals.values())
        session = Session(work, source, dataset, settings)
        if undo:
            session.undo()
            return session.result()
        if work.run:
            check_labels_in_place(work.run.stored_dataset.samples, dataset.samples)
        if app:
            label_live(session, batch or _AHEAD)
        _step(session, 0 if app else batch)
        return session.result()


def _with_budget(settings: Mapping[str, Any], minutes: float | None) -> dict[str, Any]:
    """Checked now, and not when the first lesson starts. A val of a few images would pick weights by chance."""
    budget = {"minutes": MINUTES if minutes is None else minutes}
    if minutes is None and any(settings.get(name) for name in BUDGETS):
        budget = {}
    load_recipe(None, checked := {"keep_best": False, **settings, **budget})
    return checked


def _parent(model: StrPath | Run) -> Run:
    if (run := run_behind(model)) is None:
        raise NoduleError(f"{model}: an exported file cannot learn. Give the run that it was made from.")
    return run


def _step(session: Session, batch: int | None) -> None:
    """By default batches grow, since the first labels teach most."""
    if session.take_in():
        log.info("The labels are saved.")
    if batch is None:
        labelled = len(session.dataset.samples) - len(session.unlabelled)
        batch = _LARGEST_BATCH if session.work.parent else min(max(2 * labelled, 1), _LARGEST_BATCH)
    if session.is_due(lesson := session.lesson(batch)):
        if lesson.can_teach(session.work) and session.has_new_labels(lesson):
            log.info("Learning from the labels.")
        learn(session.work, lesson)
        session.read_forecast()
    if lesson.labelled.samples and not lesson.can_teach(session.work):
        needed = "an image" if session.work.parent else "an image with a defect"
        log.info("Nothing is learned yet. First finish %s that is not named by-hand.", needed)
    session.renew_untouched()
    session.offer(batch - len(session.waiting))
