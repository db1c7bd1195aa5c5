"""Recipes from YAML files and from flags, checked. Imports no torch."""

import math
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import asdict, replace

from nodule_data.runs.recipe import BUDGETS, Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

BUILT_IN = Path(__file__).with_name("recipes")
_MAX_BYTES = 64_000


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def recipe_file(name: StrPath) -> Path:
    path = BUILT_IN / f"{name}.yaml" if str(name) in recipe_names() else Path(name)
    if not path.is_file():
        raise NoduleError(f"{name}: no such recipe. Give a YAML file or one of: {', '.join(recipe_names())}.")
    return path


def load_recipe(recipe: Recipe | StrPath | None = None, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe, a file or a `Recipe`, with `settings` on top. A budget in them replaces the recipe's."""
    if recipe is None or isinstance(recipe, Recipe):
        base = recipe or Recipe()
    else:
        base = _checked(read_settings(recipe_file(recipe)), recipe)
    settings = dict(settings or {})
    if any(settings.get(name) is not None for name in BUDGETS):
        settings = dict.fromkeys(BUDGETS) | settings
    merged = _checked(asdict(base) | settings, "The training settings")
    return replace(merged, imgsz=merged.imgsz and round_up(merged.imgsz), crop=merged.crop and round_up(merged.crop))


def asked_recipe(recipe: Recipe | StrPath | None, settings: Mapping[str, Any] | None, **named: Any) -> Recipe:
    """`load_recipe`, with the `named` settings that are not None among the `settings`."""
    given = {key: value for key, value in named.items() if value is not None}
    return load_recipe(recipe, {**(settings or {}), **given})


def given_settings(recipe: Recipe | StrPath | None, settings: Mapping[str, Any] | None, **named: Any) -> set[str]:
    """The names of the settings that `asked_recipe` was given, also of those given at their default value."""
    whole = Recipe.__struct_fields__ if recipe is not None else ()  # a recipe stands for what it leaves out too
    return {*whole, *(settings or ()), *(name for name, value in named.items() if value is not None)}


def round_up(side: float) -> int:
    """An input's side is a multiple of the coarsest stride."""
    return math.ceil(side / 32 - 1e-6) * 32


def read_settings(path: Path) -> Any:
    if path.stat().st_size > _MAX_BYTES:
        raise NoduleError(f"{path}: is past the limit of {_MAX_BYTES:,} bytes for a recipe. Is it the right file?")
    if not (data := path.read_bytes()).strip():
        raise NoduleError(f"{path}: is empty. Write one `name: value` per line, or leave the file out.")
    try:
        return yaml.safe_load(data) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise NoduleError(f"{path}: is not YAML in UTF-8 ({cause}). Write one `name: value` per line.") from error


def _checked(values: Any, source: StrPath) -> Recipe:
    known = Recipe.__struct_fields__
    for name in values if isinstance(values, dict) else ():
        if name not in known:
            choices = ", ".join(get_close_matches(str(name), known) or known)
            raise NoduleError(f"{source}: no setting is named {name!r}. Use one of: {choices}.")
    if isinstance(values, dict) and isinstance(values.get("device"), int):
        values = values | {"device": str(values["device"])}
    if isinstance(values, dict) and isinstance(values.get("grades"), str):
        values = values | {"grades": [values["grades"]]}
    try:
        return msgspec.convert(values, Recipe, strict=False)  # YAML reads 1e-3 as text
    except msgspec.ValidationError as error:
        remedy = "`nodule-data recipe` explains each setting"
        raise NoduleError(f"{source}: {str(error).replace('$.', '')}. {remedy}.") from error
