"""`recipe`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json

if TYPE_CHECKING:
    pass


def command(
    name: Annotated[str, typer.Argument(help="default, copper-paper or aluminium-paper.")] = "default",
    as_json: Json = False,
) -> None:
    """Print a recipe, to save, edit and give to `train --recipe`. The default one explains every setting."""
    from nodule_data.train.recipe_files import load_recipe, recipe_file

    emit(as_json, load_recipe(name), recipe_file(name).read_text("utf-8", "replace").rstrip())
