"""`log`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json, Overwrite

_TIMES = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]


def command(
    file: Annotated[Path | None, typer.Argument(help="A line log. Default: the one in the user's data folder.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the plates to this CSV file.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with the yield and charts.")
    ] = None,
    since: Annotated[datetime | None, typer.Option(formats=_TIMES, help="Start at this local time.")] = None,
    until: Annotated[datetime | None, typer.Option(formats=_TIMES, help="End before this local time.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Show the totals of a line log, or write it as a report or as CSV."""
    from nodule_data.line.log import read_log
    from nodule_data.line.plate import describe_totals

    totals = read_log(file, csv, since, overwrite, until)
    if report:
        from nodule_data.line.report import write_log_report

        write_log_report(file, report, since, until)
    wrote = "".join(f"\nWrote {path}." for path in (csv, report) if path)
    emit(as_json, {"grades": totals, "csv": csv, "report": report}, describe_totals(totals) + wrote)
