"""The options that several commands share."""

from typing import Annotated, Any

import typer

Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over the Ray cluster at HOST:PORT, or `auto`.")
]

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output of nodule-data.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]


Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting of a recipe. Repeatable.")
]


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    import yaml

    pairs = [setting.partition("=") for setting in settings or ()]
    try:
        if all(name and value for name, _, value in pairs):
            return {name.strip().replace("-", "_"): yaml.safe_load(value) for name, _, value in pairs}
    except (yaml.YAMLError, ValueError):
        pass
    raise typer.BadParameter("write it as NAME=VALUE, such as lr=0.001 or strides=[8,16]", param_hint="--set")
