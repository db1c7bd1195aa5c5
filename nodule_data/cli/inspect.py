"""`inspect`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.line_options import Device, Every, Keep, LineFile, Log, Resolution, Trigger, Watch
from nodule_data.cli.options import Json, Overwrite
from nodule_data.cli.score_options import GradeLimits

if TYPE_CHECKING:
    from nodule_data.inference.predictor import Predictor
    from nodule_data.line.plate import Plate


@lru_cache(maxsize=1)
def _show_rules(rules: str | None) -> None:
    """Before the first plate, and when they change."""
    print(f"Grades: {rules}", file=sys.stderr)


def _show(plate: "Plate") -> None:
    _show_rules(plate.rules)
    note = " (doubtful)" if plate.doubtful else ""
    if plate.grade != "Good":
        note += f": {plate.error or plate.reason}"
    with _reader_still_there():
        print(f"{plate.grade:<8}{'-' if plate.count is None else plate.count:>5}  {plate.file}{note}", flush=True)


def _show_json(plate: "Plate") -> None:
    with _reader_still_there():
        emit(True, plate, "")


@contextmanager
def _reader_still_there() -> Iterator[None]:
    """A closed pipe ends the command, though no other failure in `on_plate` does."""
    try:
        yield
    except BrokenPipeError:
        raise SystemExit(1) from None


def command(
    model: Annotated[Path | None, typer.Argument(help="An exported file, or a run folder.")] = None,
    source: Annotated[
        list[str] | None, typer.Argument(help="Images, a folder, a video, a camera number or an address.")
    ] = None,
    line: LineFile = None,
    trigger: Trigger = None,
    watch: Watch = False,
    conf: Annotated[float | None, typer.Option(min=0, max=1, help="The threshold. Default: the model's.")] = None,
    iou: Annotated[float | None, typer.Option(min=0, max=1, help="Boxes that overlap more are one defect.")] = None,
    grades: GradeLimits = None,
    log: Log = None,
    csv: Annotated[Path | None, typer.Option(help="Write this run's plates to a CSV file at the end.")] = None,
    annotated: Annotated[Path | None, typer.Option(help="Save each picture with its boxes in this folder.")] = None,
    keep: Keep = None,
    every: Every = 0,
    resolution: Resolution = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many plates.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print each plate at once, as a line of JSON.")] = False,
) -> None:
    """Count and grade plates from files, a watched folder, a video or a camera."""
    from nodule_data.line.inspect import inspect
    from nodule_data.line.options import LineOptions
    from nodule_data.runs.run import is_run

    options = LineOptions(
        line=line,
        trigger=trigger,
        watch=watch,
        conf=conf,
        iou=iou,
        grades=grades,
        log=log,
        csv=csv,
        annotated=annotated,
        keep=keep,
        every=every,
        resolution=resolution,
        limit=limit,
        device=device,
        overwrite=overwrite,
    )
    _show_rules.cache_clear()
    predictor = _run_predictor(model, device) if model and is_run(model) else model
    result = inspect(predictor, source or None, options, on_plate=_show_json if jsonl else None if as_json else _show)
    if jsonl:
        print(result.text(), file=sys.stderr)
    else:
        emit(as_json, result.summary(), result.text())
    if 0 < result.grades["Error"] == sum(result.grades.values()):
        print(f"Error: no plate could be graded. {result.plates[-1].file}: {result.plates[-1].error}", file=sys.stderr)
        raise typer.Exit(1)


def _run_predictor(run: Path, device: Literal["auto", "cpu", "gpu"]) -> "Predictor":
    from nodule_data.workflows.models import open_model

    return open_model(run, device)
