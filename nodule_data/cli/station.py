"""`station`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.line_options import Device, Every, GradeLimits, Keep, Log, Watch
from nodule_data.cli.options import Json

if TYPE_CHECKING:
    pass


def command(
    model: Annotated[Path | None, typer.Argument(help="An exported file. Default: pick one in the window.")] = None,
    source: Annotated[str | None, typer.Argument(help="A folder, image, video, camera number or address.")] = None,
    watch: Watch = False,
    grades: GradeLimits = None,
    log: Log = None,
    keep: Keep = None,
    every: Every = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Open the operator's window."""
    from nodule_data.system import extras

    extras.require("station")
    from nodule_data.line.log import describe_totals
    from nodule_data.line.station.launch import run_station

    totals = run_station(model, source, watch=watch, grades=grades, log=log, keep=keep, every=every, device=device)
    emit(as_json, {"grades": totals}, f"This shift: {describe_totals(totals)}")
