"""`doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json

if TYPE_CHECKING:
    pass


def command(
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Fetch MongoDB now if it is missing, for offline use.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what is installed, what is missing and how to fix it. Exits with 1 if a part is broken."""
    from nodule_data.workflows.doctor import doctor

    result = doctor(fetch)
    emit(as_json, result, result.text())
    if not result.ok:
        raise typer.Exit(1)
