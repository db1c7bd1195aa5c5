"""`retrain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json, Overwrite, Settings, parse_settings
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data("classes")
def command(
    options: "ReadOptions",
    run: Annotated[Path, typer.Argument(help="The run to start from.")],
    out: Annotated[Path, typer.Option(help="The new run's folder.")],
    add: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="Another dataset to take in. Repeatable.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Passes over the images. Default: as long as the run.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Time for the training. Default: as long as the run.")] = None,
    hard_weight: Annotated[
        float, typer.Option(min=1, max=100, help="How many times as often a hard example is shown.")
    ] = 3.0,
    device: Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: the best.")] = None,
    settings: Settings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue a run that was stopped.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train the next round on the current labels, with the same recipe and splits, and compare it with the last.

    The run's own sources are read as they were before. The reading options here are for --add.
    """
    from nodule_data.workflows.retrain import retrain

    result = retrain(
        run,
        out,
        add=add or (),
        epochs=epochs,
        minutes=minutes,
        settings=parse_settings(settings) | ({"device": device} if device else {}),
        hard_weight=hard_weight,
        resume=resume,
        overwrite=overwrite,
        options=options,
    )
    show_findings(result.run.dataset.findings)
    emit(as_json, result.summary(), result.text())
