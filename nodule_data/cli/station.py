"""`station`."""

from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.line_options import Device, Every, Keep, Log, Resolution, Watch
from nodule_data.cli.options import Json
from nodule_data.cli.score_options import GradeLimits


def command(
    model: Annotated[Path | None, typer.Argument(help="An exported file. Default: pick one in the window.")] = None,
    source: Annotated[str | None, typer.Argument(help="A folder, image, video, camera number or address.")] = None,
    watch: Watch = False,
    grades: GradeLimits = None,
    log: Log = None,
    keep: Keep = None,
    every: Every = 0,
    resolution: Resolution = None,
    lock_thresholds: Annotated[
        bool, typer.Option("--lock-thresholds", help="Nobody can change the thresholds in the window.")
    ] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Open the operator's window."""
    from nodule_data.system import extras

    extras.require("station")
    from nodule_data.line.options import LineOptions
    from nodule_data.line.plate import describe_totals
    from nodule_data.line.station.launch import run_station

    options = LineOptions(
        watch=watch, grades=grades, log=log, keep=keep, every=every, resolution=resolution, device=device
    )
    totals = run_station(model, source, options, lock_thresholds)
    emit(as_json, {"grades": totals}, f"This shift: {describe_totals(totals)}")
