"""`retrain`: the next round, on the sources as they are now, and whether it helped."""

import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from nodule_data.annotation.hard_examples import hard_examples
from nodule_data.annotation.originals import source_of
from nodule_data.converters.class_names import unify
from nodule_data.converters.read import merge_datasets, read_dataset
from nodule_data.curation.flips import expand, view_of
from nodule_data.curation.split.split import training_splits
from nodule_data.curation.tiles import tile
from nodule_data.dataset.geometry import same_box
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.compare import Comparison, compare
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.runs.run import Run
from nodule_data.system import extras, records
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath, check_destination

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
        split, parent = self.comparison.evaluations[0].split, self.parent.folder.name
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
    from nodule_data.train.recipe_files import load_recipe
    from nodule_data.train.train import train_model
    from nodule_data.workflows.predict import predict

    extras.require("train")
    parent = run if isinstance(run, Run) else Run.open(run)
    check_destination(out, overwrite or resume, [parent.folder])
    if not 1 <= hard_weight <= 100:
        raise NoduleError(f"--hard-weight {hard_weight:g}: give a number from 1 to 100.")
    recipe = load_recipe(replace(parent.record.recipe, device=None), settings)
    dataset = rebuild(parent, add, options)
    changes = count_changes(parent.dataset, dataset)
    new_classes = dataset.classes[len(parent.dataset.classes) :]
    marked = {root: hard_examples(root) for root in {sample.origin.root for sample in dataset.samples}}
    hard = [sample for sample in dataset.samples if sample.origin.name in marked[sample.origin.root]]
    shown, held_out = (
        {s.origin.photograph for s in hard if (s.split == "train") == trained} for trained in (True, False)
    )

    told = [f"{split}: {change.text()}" for split, change in changes.items() if change != SplitChanges()]
    log.info("Images    %s", "; ".join(told) or f"the same as for {parent.folder.name}, with the same labels")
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
        epochs=epochs,
        minutes=minutes,
        options=parent.record.read_options,
        start=parent,
        sampling={sample.name: hard_weight for sample in hard if sample.split == "train"},
        resume=resume,
        overwrite=overwrite,
    )
    after = evaluate(new)
    scored = new.dataset.subset(*new.scored_splits)
    before = evaluate(scored, predict(parent, scored), after.split, grades=after.grades)
    comparison = compare([dataclasses.replace(before, name=parent.folder.name), after])
    result = Retrained(new, parent, comparison, changes, new_classes, len(shown), len(held_out))
    records.save(new.folder / "round.json", _Round(result.summary()))
    return result


def rebuild(run: Run, add: Sequence[StrPath] = (), options: ReadOptions | None = None) -> Dataset:
    """The run's data, made again from the user's own files: split as before, then tiled and flipped as before."""
    earlier = run.dataset
    sources = dict(source_of(earlier, origin) for origin in {s.origin.root: s.origin for s in earlier.samples}.values())
    if gone := [path for path in sources if not os.path.exists(path)]:
        if set(gone) & set(earlier.sources) or not all(map(os.path.exists, earlier.sources)):
            raise NoduleError(f"{gone[0]}: the labels came from here, but it is gone. Put it back at that path.")
        log.warning("%s is gone, so the labels are taken from the copy that was made of it.", gone[0])
        sources = dict.fromkeys(earlier.sources, run.record.read_options)
    for path in add:
        sources.setdefault(os.path.realpath(path), options or ReadOptions())
    log.info("Sources   %s", ", ".join(sources))
    known = {sample.origin.photograph for sample in earlier.samples}
    parts = [_labelled(read_dataset(path, how), how, known) for path, how in sources.items()]
    dataset = parts[0] if len(parts) == 1 else merge_datasets(parts)
    samples, classes, _, _ = unify(list(dataset.samples), dataset.classes, earlier.classes, {})
    dataset = replace(dataset, samples=tuple(samples), classes=classes, intensity=earlier.intensity)
    dataset = training_splits(dataset, run.record.recipe.seed, keep=earlier)
    if (step := earlier.recipe.get("tile")) and "tile" not in dataset.recipe:
        dataset = tile(dataset, **step)
    if step := earlier.recipe.get("expand"):
        splits = [split for split in dataset.splits if {split, UNSPLIT} & set(step["splits"])]
        dataset = expand(dataset, step["flips"], splits)
    return _named_as_before(dataset, earlier)


def _labelled(dataset: Dataset, options: ReadOptions, known: set[tuple[str, str]]) -> Dataset:
    """YOLO counts an image with no label file as good. A new one may only be waiting for its labels."""
    if options.unlabelled == "good" or dataset.format != "yolo":
        return dataset
    waiting = {s.name for s in dataset.samples if not s.origin.annotation and s.origin.photograph not in known}
    message = "is new and has no label file: left out. If it shows no defect, give it an empty one."
    return replace(
        dataset,
        samples=tuple(sample for sample in dataset.samples if sample.name not in waiting),
        findings=(*dataset.findings, *(Finding("unlabelled", "warning", name, message) for name in sorted(waiting))),
    )


def _named_as_before(dataset: Dataset, earlier: Dataset) -> Dataset:
    """`compare` pairs images by name, and the earlier run may have seen them in a converted folder."""
    names = {view_of(sample): sample.name for sample in earlier.samples}
    samples = tuple(replace(sample, name=names.get(view_of(sample), sample.name)) for sample in dataset.samples)
    return replace(dataset, samples=samples) if len({sample.name for sample in samples}) == len(samples) else dataset


def count_changes(earlier: Dataset, dataset: Dataset) -> dict[str, SplitChanges]:
    then, now = ({sample.origin.photograph: sample.split for sample in data.samples} for data in (earlier, dataset))
    views = {view_of(sample): sample for sample in earlier.samples}
    relabelled = {
        s.origin.photograph for s in dataset.samples if view_of(s) in views and not _same_labels(views[view_of(s)], s)
    }
    new = Counter(split for place, split in now.items() if then.get(place) != split)
    gone = Counter(split for place, split in then.items() if now.get(place) != split)
    changed = Counter(now[place] for place in relabelled)
    return {split: SplitChanges(new[split], gone[split], changed[split]) for split in dataset.splits | earlier.splits}


def _same_labels(a: Sample, b: Sample) -> bool:
    if len(a.boxes) != len(b.boxes):
        return False
    return all(map(same_box, a.boxes, b.boxes)) or all(any(same_box(p, q) for q in b.boxes) for p in a.boxes)
