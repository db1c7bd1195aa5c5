"""`plc`."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json


def command(
    line: Annotated[Path, typer.Argument(metavar="FILE", help="The line file, with a Modbus output.")],
    every: Annotated[
        float | None, typer.Option(min=0.01, metavar="SECONDS", help="Signal for a picture this often.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many verdicts.")] = None,
    as_json: Json = False,
) -> None:
    """Play the PLC for a line on this computer, and print each verdict.

    Ctrl-C stops it. Do not run it beside a real PLC: it acknowledges each verdict, and that clears it.
    """
    from nodule_data.line.stand_in_plc import StandInPlc

    def show(verdict: str) -> None:
        typer.echo(verdict, sys.stderr if as_json else sys.stdout)

    plc = StandInPlc(line, show, every)
    with suppress(KeyboardInterrupt):
        plc.run(threading.Event(), limit)
    emit(as_json, {"passed": plc.passed, "rejected": plc.rejected, "missed": plc.missed}, plc.text())
