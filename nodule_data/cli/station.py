"""`station`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.line_options import Device, Every, Keep, LineFile, Log, Resolution, Trigger, Watch
from nodule_data.cli.options import Json
from nodule_data.cli.score_options import GradeLimits


def command(
    model: Annotated[Path | None, typer.Argument(help="An exported file. Default: pick one in the window.")] = None,
    source: Annotated[str | None, typer.Argument(help="A folder, image, video, camera number or address.")] = None,
    line: LineFile = None,
    trigger: Trigger = None,
    watch: Watch = False,
    grades: GradeLimits = None,
    log: Log = None,
    keep: Keep = None,
    every: Every = 0,
    resolution: Resolution = None,
    lock_thresholds: Annotated[
        bool, typer.Option("--lock-thresholds", help="Nobody can change thresholds or regions in the window.")
    ] = False,
    language: Annotated[
        Literal["en", "zh"], typer.Option(help="zh: Chinese, as a language model translated it.")
    ] = "en",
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
        line=line,
        trigger=trigger,
        watch=watch,
        grades=grades,
        log=log,
        keep=keep,
        every=every,
        resolution=resolution,
        device=device,
    )
    totals = run_station(model, source, options, lock_thresholds, language)
    emit(as_json, {"grades": totals}, f"This shift: {describe_totals(totals)}")
