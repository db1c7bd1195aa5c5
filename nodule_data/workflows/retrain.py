"""`retrain`: the next round, on the sources as they are now, and whether it helped."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from nodule_data.annotation.hard_examples import hard_samples
from nodule_data.curation.flips import expand, view_of
from nodule_data.curation.misplaced_labels import check_labels_in_place
from nodule_data.curation.split.earlier import identify_earlier, recognise
from nodule_data.curation.split.split import training_splits
from nodule_data.curation.tiles import tile
from nodule_data.dataset.geometry import same_labels
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.compare import Comparison, compare_evaluations
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.runs.run import Run, is_run
from nodule_data.system import extras, records
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import side_file
from nodule_data.system.output import StrPath, check_destination
from nodule_data.workflows.run_sources import read_sources

log = logging.getLogger(__name__)

HARD_WEIGHT = 3.0


class SplitChanges(Struct):
    """Images, counted by their originals."""

    new: int = 0
    gone: int = 0
    relabelled: int = 0

    def text(self) -> str:
        counts = {"with changed labels": self.relabelled, "new": self.new, "gone": self.gone}
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


class _Round(records.Record, tag="round"):
    """`round.json`: the new run's record of what `retrain --json` printed."""

    summary: dict[str, Any]


@dataclass(frozen=True)
class Retrained:
    run: Run
    parent: Run
    comparison: Comparison  # both models on the current labels, the parent's first
    changes: dict[str, SplitChanges]
    new_classes: tuple[str, ...]
    hard: int  # hard examples that were shown more often
    hard_held_out: int  # those in val or test, which were not shown at all

    @property
    def test_labels_changed(self) -> bool:
        return self.changes.get(self.comparison.evaluations[0].split, SplitChanges()) != SplitChanges()

    def summary(self) -> dict[str, Any]:
        before, after = self.comparison.evaluations
        return {
            **self.run.dataset.summary(),
            "run": str(self.run.folder),
            "parent": str(self.parent.folder),
            "changes": to_builtins(self.changes),
            "new_classes": self.new_classes,
            "hard": self.hard,
            "hard_held_out": self.hard_held_out,
            "test_labels_changed": self.test_labels_changed,
            "before": before.summary(),
            "after": after.summary(),
            "comparison": self.comparison.summary(),
        }

    def text(self) -> str:
        split, parent = self.comparison.evaluations[0].split, _title(self.parent)
        labels = f"The {split} labels are as they were for {parent}."
        if self.test_labels_changed:
            labels = (
                f"The {split} labels changed since {parent} (images: {self.changes[split].text()}). Both models are "
                f"scored on the current ones, so these figures for {parent} differ from those in its own report."
            )
        return "\n".join([self.comparison.text(), labels, f"Report: {self.run.folder / 'report.html'}"])


def retrain(
    run: Run | StrPath,
    out: StrPath,
    *,
    add: Sequence[StrPath] = (),
    epochs: int | None = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    hard_weight: float = HARD_WEIGHT,
    resume: bool = False,
    overwrite: bool = False,
    options: ReadOptions | None = None,
) -> Retrained:
    """Train on from `run`'s weights, with its recipe, splits and class ids, on what its sources hold now.

    `add` are more datasets to take in, read with `options`. `settings` are fields of the recipe to change.
    """
    from nodule_data.train.recipe_files import asked_recipe
    from nodule_data.train.train import train_model
    from nodule_data.workflows.predict import predict

    extras.require("train")
    parent = run if isinstance(run, Run) else Run.open(run)
    if not (resume and is_run(out) and Path(out).resolve() != parent.folder):  # resuming deletes nothing
        check_destination(out, overwrite, [parent.folder], "run")
    if not 1 <= hard_weight <= 100:
        raise NoduleError(f"--hard-weight {hard_weight:g}: give a number from 1 to 100.")
    recipe = asked_recipe(replace(parent.record.recipe, device=None), settings, epochs=epochs, minutes=minutes)
    dataset = rebuild(parent, add, options)
    changes = count_changes(parent.stored_dataset, dataset)
    new_classes = dataset.classes[len(parent.stored_dataset.classes) :]
    hard = hard_samples(dataset.samples)
    shown, held_out = (
        {s.origin.photograph for s in hard if (s.split == "train") == trained} for trained in (True, False)
    )

    told = [f"{split}: {change.text()}" for split, change in changes.items() if change != SplitChanges()]
    log.info("Images    %s", "; ".join(told) or f"the same as for {_title(parent)}, with the same labels")
    if new_classes:
        log.info("Classes   new: %s", ", ".join(new_classes))
    if hard:
        log.info(
            "Hard      %d shown %g times as often, %d held out of training", len(shown), hard_weight, len(held_out)
        )
    new = train_model(
        dataset,
        out,
        recipe=recipe,
        options=parent.record.read_options,
        start=parent,
        sampling={sample.name: hard_weight for sample in hard if sample.split == "train"},
        resume=resume,
        overwrite=overwrite,
    )
    after = evaluate(new)
    scored = new.dataset.subset(*new.scored_splits)
    before = evaluate(scored, predict(parent, scored), after.split, grades=after.grades)
    before, after = dataclasses.replace(before, name=_title(parent)), dataclasses.replace(after, name=_title(new))
    comparison = compare_evaluations([before, after])
    result = Retrained(new, parent, comparison, changes, new_classes, len(shown), len(held_out))
    with side_file("It is not written."):
        records.save(new.folder / "round.json", _Round(result.summary()))
    return result


def _title(run: Run) -> str:
    """`label` names its run `run`, which reads as a plain word in a sentence."""
    return f"{run.folder.parent.name}/run" if run.folder.name == "run" else run.folder.name


def rebuild(run: Run, add: Sequence[StrPath] = (), options: ReadOptions | None = None) -> Dataset:
    """The run's data, made again from the user's own files: split as before, then tiled and flipped as before."""
    earlier = run.stored_dataset
    dataset, flipped = read_sources(run, add, options)
    dataset = training_splits(dataset, run.record.recipe.seed, keep=run)
    if step := earlier.recipe.get("tile"):
        dataset = tile(dataset, **step)
    if step := earlier.recipe.get("expand"):
        splits = [split for split in dataset.splits if {split, UNSPLIT} & set(step["splits"])]
        dataset = expand(dataset, step["flips"], splits)
        kept = (s for s in dataset.samples if not (s.origin.photograph in flipped and s.origin.mirrored))
        dataset = replace(dataset, samples=tuple(kept))
    check_labels_in_place(earlier.samples, dataset.samples)
    return _named_as_before(dataset, earlier)


def _named_as_before(dataset: Dataset, earlier: Dataset) -> Dataset:
    """`compare` pairs images by name, and the earlier run may have seen them in a converted folder."""
    olds = {view_of(sample): sample for sample in earlier.samples}

    def named(sample: Sample) -> Sample:
        old = olds.get(view_of(sample))
        return replace(sample, name=old.name) if old and old.origin.digest in (None, sample.origin.digest) else sample

    samples = tuple(map(named, dataset.samples))
    return replace(dataset, samples=samples) if len({sample.name for sample in samples}) == len(samples) else dataset


def count_changes(earlier: Dataset, dataset: Dataset) -> dict[str, SplitChanges]:
    """A renamed image is the same image, and one that was replaced under its name is another."""
    olds = identify_earlier(earlier.samples, dataset.samples)
    selves = recognise(dataset.samples, olds)
    then, now = ({s.origin.photograph: s.split for s in samples} for samples in (olds, dataset.samples))
    stayed = {place: old.origin.photograph for place, old in selves.items() if old.split == now[place]}
    boxes = {view_of(old): old.boxes for old in olds}
    relabelled = set()
    for sample in dataset.samples:
        place, window = view_of(sample)
        if place in stayed and not same_labels(boxes.get((stayed[place], window), sample.boxes), sample.boxes):
            relabelled.add(place)
    new = Counter(now[place] for place in now.keys() - stayed.keys())
    gone = Counter(then[place] for place in then.keys() - stayed.values())
    changed = Counter(now[place] for place in relabelled)
    return {split: SplitChanges(new[split], gone[split], changed[split]) for split in dataset.splits | earlier.splits}
