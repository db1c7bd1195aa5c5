"""A new run folder: the choices, the data as it stands, and a checkpoint at step 0."""

import logging
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata

import torch
from msgspec.structs import replace

from nodule_data.dataset.grades import default_grades, grades_for
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import CARD, Run, RunRecord, fingerprint
from nodule_data.system import records
from nodule_data.system.output import StrPath, staged_folder
from nodule_data.train.checkpoint import CHECKPOINT, load_card, save_tensors
from nodule_data.train.fit.auto_settings import choose_input, choose_schedule, choose_training, make_card
from nodule_data.train.fit.batches import Feed
from nodule_data.train.fit.model_size import choose_model
from nodule_data.train.fit.outline_targets import box_classes, learns_outlines
from nodule_data.train.fit.pretrained import going_on_from, load_start
from nodule_data.train.fit.schedule import State
from nodule_data.train.machine import find_machine
from nodule_data.train.models.table import build_network, model_spec

log = logging.getLogger(__name__)

_EXAMPLE_BYTES = 2**28


def start_run(
    dataset: Dataset,
    out: StrPath,
    recipe: Recipe,
    options: ReadOptions,
    parent: Run | None,
    sampling: Mapping[str, float],
    overwrite: bool,
    practice: Sequence[Sample],
) -> None:
    grades = grades_for(recipe.grades, default_grades(dataset), dataset.classes)
    machine, train = find_machine(recipe.device, recipe.amp), dataset.subset("train")
    if parent and not recipe.model:
        recipe = replace(recipe, model=parent.record.recipe.model)
    recipe = choose_training(choose_input(recipe, train), model_spec(recipe), train, machine.kind)
    recipe = choose_model(recipe, machine)
    start, spec = going_on_from(parent, model_spec(recipe))
    spec = replace(spec, outlines=learns_outlines(recipe, spec, train, bool(parent and load_card(parent).outlines)))
    only_boxes = box_classes(train) if spec.outlines else ()
    torch.manual_seed(recipe.seed)
    network = build_network(spec, len(dataset.classes))
    card = make_card(recipe, train, network.stride)
    feed = Feed(train.samples, card, recipe, memory=_EXAMPLE_BYTES)
    size = sum(parameter.numel() for parameter in network.parameters())
    recipe = choose_schedule(recipe, spec, feed.epoch_size, size)
    network.head.prepare(feed.box_sizes, card.size, recipe.seed)
    source = load_start(network, spec, recipe, dataset.classes, start, feed)
    about = {"model": spec.stock or recipe.model, "trained_on": str(machine)}
    card = replace(card, outlines=spec.outlines, box_classes=only_boxes, grades=grades, about=about)

    strides = f", strides {'/'.join(map(str, spec.strides))}" * (spec.stock is None)
    whole = f"whole images at {card.size} px"
    log.info("Data      %s", ", ".join(f"{count:,} {name}" for name, count in dataset.splits.items()))
    if practice:
        log.info("Practice  also on %d unlabelled images, with the model's own boxes", len(practice))
    log.info("Model     %s, %s parameters%s, from %s", recipe.model, f"{size:,}", strides, source or "random weights")
    log.info("Input     %s", f"{card.size} px tiles at scale {card.scale:g}" if card.scale else whole)
    log.info("Batch     %d windows of %dx%d px, on %s", recipe.batch, *feed.window, machine)
    log.info("Schedule  %s, %s at %g", recipe.budget, recipe.optimizer, recipe.lr)
    log.info("Grades    %s", grades.text())

    # A copy that the recipe flips weighs what its original does.
    by_image = {sample.image: sampling[sample.name] for sample in train.samples if sample.name in sampling}
    weights = {s.name: by_image[s.image] for s in train.samples if recipe.expand and s.image in by_image} | {**sampling}
    inputs = [*dataset.sources, *(str(path) for path in (parent.folder if parent else None, recipe.weights) if path)]
    with staged_folder(out, overwrite, inputs, "run") as folder:
        run = Run(folder)
        origin = str(parent.folder) if parent else None
        run.save_record(RunRecord(recipe, fingerprint(dataset), _versions(), options, parent=origin))
        run.save_dataset(dataset)
        records.save(folder / CARD, card)
        tensors = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
        state = State(spec, weights, source is not None, [sample.digest or "" for sample in practice])
        save_tensors(folder / CHECKPOINT, tensors, state)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("nodule-data", "torch", "timm", "ultralytics", "ultralytics-opencv-headless"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
