"""`ablate`: train every row of a grid on the same images with the same budget, and compare them."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from nodule_data.converters.read import read_dataset
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.recipe import SMALL_MODEL, Recipe
from nodule_data.runs.run import Run, fingerprint, is_run
from nodule_data.system import extras, records
from nodule_data.system.cluster import spread
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_file
from nodule_data.system.output import MANIFEST, StrPath, check_destination, exclusive, staged_folder
from nodule_data.train.recipe_files import asked_recipe, load_recipe
from nodule_data.train.train import train_model, training_data
from nodule_data.workflows.ablation.grids import SHARED_SETTINGS, Grid, build_grid
from nodule_data.workflows.ablation.table import Ablation, measure

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 5.0  # for each row
RECORD = "ablation.json"
_FILES = (".pt", ".pth", ".bin", ".safetensors")


class AblationRecord(records.Record, tag="ablation-rows"):
    """Every row that was ever asked for, in order: a row's place names its folder."""

    fingerprint: str
    shared: dict[str, Any]
    rows: dict[str, Recipe]


class _Marker(records.Record, tag="ablation"):
    """The folder's `nodule-data.json`."""


class _Row(NamedTuple):
    name: str
    recipe: Recipe
    folder: Path


def ablate(
    data: StrPath | Sequence[StrPath] | Dataset,
    out: StrPath,
    grid: Grid | StrPath | None = None,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    also: Sequence[str] = (),
    recipe: Recipe | StrPath | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    imgsz: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    options: ReadOptions | None = None,
    resume: bool = False,
    overwrite: bool = False,
    ray: str | None = None,
) -> Ablation:
    """Train each row (see `build_grid`) into `out/runs`, then write `table.csv` and `report.html`.

    The recipe, the budget and `settings` hold for every row, as in `train_model`. `resume` keeps the rows that have
    finished, goes on with one that was stopped, and adds new ones.
    """
    extras.require("train")
    base = asked_recipe(recipe, settings, epochs=epochs, minutes=minutes, imgsz=imgsz, seed=seed)
    # Stopping early would give the rows unequal budgets.
    base = replace(base, patience=0, minutes=base.minutes or (None if base.epochs else DEFAULT_MINUTES))
    changes = build_grid(grid, vary, also)
    folder = Path(out).resolve()
    started = (folder / RECORD).is_file()
    if started and not (resume or overwrite):
        raise NoduleError(f"{out}: holds an ablation. Pass --resume to continue it, or --overwrite to start again.")
    if not (resume := resume and started):
        check_destination(out, overwrite, kind="ablation")
    dataset = training_data(read_dataset(data, options), replace(base, expand=()))  # split once, for all rows
    recipes = {name: _row_recipe(name, base, change) for name, change in changes.items()}
    record = AblationRecord(fingerprint(dataset), {name: getattr(base, name) for name in SHARED_SETTINGS}, recipes)
    if not resume:
        inputs = [path for row in recipes.values() for path in (row.model, row.weights) if path and os.path.isabs(path)]
        with staged_folder(out, overwrite, [*dataset.sources, *inputs], "ablation") as staging:
            records.save(staging / MANIFEST, _Marker())
            records.save(staging / RECORD, record)
    with exclusive(out):
        rows = _plan(folder, record)
        for stale in Ablation.FILES:  # so that an old table never passes for this one
            delete_file(folder / stale)
        _train_rows(rows, dataset, options, base.budget, ray)
        ablation = measure({row.name: Run.open(row.folder) for row in rows}, folder, base.budget)
        ablation.save()
    return ablation


def _row_recipe(name: str, base: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """Checked now, so that a misspelt last row does not come to light hours later."""
    from nodule_data.train.models.table import model_spec

    try:
        recipe = load_recipe(base, changes)
        model_spec(recipe)
    except NoduleError as error:
        raise NoduleError(f"Row {name!r}: {error}") from error
    recipe = replace(recipe, model=recipe.model or SMALL_MODEL)  # a choice by the clock could differ from row to row
    files = {key: path for key in ("model", "weights") if (path := getattr(recipe, key)) and path.endswith(_FILES)}
    return replace(recipe, **{key: os.path.abspath(path) for key, path in files.items()})


def _plan(folder: Path, asked: AblationRecord) -> list[_Row]:
    """Add the rows to the folder's record. Refuses what would mix two experiments in one table."""
    record = records.load(folder / RECORD, AblationRecord)
    again = "or pass --overwrite alone to start again"
    if record.fingerprint != asked.fingerprint:
        raise NoduleError(f"{folder}: was started on other images, labels or splits. Give the same data, {again}.")
    for name, value in asked.shared.items():
        if (before := record.shared.get(name)) != (list(value) if isinstance(value, tuple) else value):
            raise NoduleError(f"{folder}: was started with {name} {before}, not {value}. Give the same, {again}.")
    places = {name: place for place, name in enumerate(record.rows | asked.rows, 1)}
    rows = []
    for name, recipe in asked.rows.items():
        words = re.findall(r"[a-z0-9]+", name[:40].lower())
        rows.append(_Row(name, recipe, folder / "runs" / "-".join([f"{places[name]:02}", *words])))
        if not is_run(rows[-1].folder):
            continue
        # Asking for what `train` chose by itself is no change.
        earlier = asdict(record.rows.get(name, recipe))
        chosen = asdict(Run.open(rows[-1].folder, unfinished=True).record.recipe)
        if changed := [key for key, value in asdict(recipe).items() if value not in (earlier[key], chosen[key])]:
            raise NoduleError(
                f"{folder}: row {name!r} was started with {changed[0]} {chosen[changed[0]]}. "
                f"Give the same settings or another row name, {again}."
            )
    records.save(folder / RECORD, replace(record, rows=record.rows | asked.rows))
    return rows


def _train_rows(rows: list[_Row], dataset: Dataset, options: ReadOptions | None, budget: str, ray: str | None) -> None:
    left = [row for row in rows if not (is_run(row.folder) and Run.open(row.folder, unfinished=True).record.finished)]
    log.info("%d of %d rows to train, at %s each.", len(left), len(rows), budget)
    if not left:
        return
    failures = []
    for row, failure in zip(left, spread(partial(_train_row, dataset, options), left, ray), strict=True):
        log.info("Row %r %s", row.name, f"failed: {failure}" if failure else "has finished.")
        failures += [f"Row {row.name!r}: {failure}"] if failure else []
    if failures:
        summary = f"{len(failures)} of {len(rows)} rows failed, so there is no table. The others are kept."
        raise NoduleError("\n".join([f"{summary} Fix these or leave them out, and pass --resume.", *failures]))


def _train_row(dataset: Dataset, options: ReadOptions | None, row: _Row) -> str | None:
    """Gives the reason if it fails: the rows after it are still worth the night."""
    # Imported before the clock starts, or each process's first row would have less time to train.
    import timm  # noqa: F401

    import nodule_data.train.fit.team  # noqa: F401

    log.info("\nRow %r", row.name)
    try:
        train_model(dataset, row.folder, recipe=row.recipe, options=options, resume=True)
    except NoduleError as error:
        return str(error)
    return None
