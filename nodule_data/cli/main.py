"""The `nodule-data` command, and the one place where failures become messages."""

import gc
import io
import logging
import signal
import sys
from typing import Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.stages import StagedGroup

# Plain help, because drawing it with rich takes longer than the rest of start-up.
app = typer.Typer(cls=StagedGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nodule-data {version('nodule-data')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find surface defects on metal: label images, train a model, fix the labels and grade plates."""


def main() -> None:
    from nodule_data.system.findings import NoduleError

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that is not UTF-8
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stop cleans up as Ctrl-C does
    log = logging.getLogger("nodule_data")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    gc.set_threshold(20_000)  # a dataset is many small records without cycles: at Python's 700, collections add up
    gc.freeze()  # what is loaded so far stays for good, so collections need not visit it
    try:
        app(prog_name="nodule-data")
        return
    except NoduleError as error:
        message, findings = str(error), error.findings
    except OSError as error:
        message, findings = f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", ()
    except MemoryError:
        message, findings = "This machine's memory ran out. Close other programs, or give less data at a time.", ()
    show_findings(findings)
    print(f"Error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        emit(True, {"error": message, "findings": findings}, "")
    sys.exit(1)
