"""`apply`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json


def command(
    source: Annotated[
        Path, typer.Argument(metavar="DIR|RUN|DATA", help="A folder from `annotate`, or what was reviewed in the App.")
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before writing.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every change and write nothing.")] = False,
    keep_source: Annotated[
        bool, typer.Option("--keep-source", help="In a conflict, keep the source's version and apply the rest.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put back the files that the last apply changed.")] = False,
    into: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="The source's new place, if it was moved on its own or converted."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the fixes, then write them to your annotation files. Keeps a backup, and writes all or none."""
    from nodule_data.system.findings import NoduleError
    from nodule_data.workflows.apply import Applied, apply

    if undo and (dry_run or keep_source or into):
        raise typer.BadParameter("it cannot be used with --dry-run, --keep-source or --into", param_hint="--undo")
    shown = False

    def confirm(plan: Applied) -> bool:
        nonlocal shown
        shown = True
        show_findings(plan.findings)
        print(plan.preview(), file=sys.stderr)
        if yes:
            return True
        print("Write these changes? [y/N] ", end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline() if sys.stdin else ""):
            print(file=sys.stderr)
            raise NoduleError("Nothing was changed: there is no terminal to ask in. Pass --yes to apply.")
        return answer.strip().lower() in ("y", "yes")

    result = apply(source, confirm=confirm, undo=undo, keep_source=keep_source, dry_run=dry_run, into=into)
    if not shown:
        show_findings(result.findings)
    emit(as_json, result, f"{result.preview(None)}\n{result.text()}" if dry_run and result.files else result.text())
