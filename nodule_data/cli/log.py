"""`log`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json, Overwrite


def command(
    file: Annotated[Path | None, typer.Argument(help="A line log. Default: the one in the user's data folder.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the plates to this CSV file.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"], help="Start at this local time."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Sum up a line log, or export it as CSV."""
    from nodule_data.line.log import read_log
    from nodule_data.line.plate import describe_totals

    totals = read_log(file, csv, since, overwrite)
    emit(as_json, {"grades": totals, "csv": csv}, describe_totals(totals) + (f"\nWrote {csv}." if csv else ""))
