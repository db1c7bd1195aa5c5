"""The commands, by stage of the loop. Each is the function `command` in the module of its name."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

STAGES = {
    "Start": ("demo", "doctor"),
    "Prepare the data": ("label", "convert", "audit", "split", "expand", "tile"),
    "Train": ("train", "recipe", "models", "ablate"),
    "Find the errors": ("evaluate", "compare", "review", "suspects"),
    "Fix the labels": ("annotate", "apply", "retrain"),
    "Run the line": ("export", "predict", "inspect", "station", "plc", "log"),
}
COMMANDS = [name for names in STAGES.values() for name in names]


class StagedGroup(TyperGroup):
    """Builds only the command that is asked for, which keeps start-up short."""

    def list_commands(self, ctx: Any) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For a name that does not exist, Typer suggests the nearest of those that are built.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            if name not in self.commands:
                single = typer.Typer(add_completion=False, rich_markup_mode=None)
                single.command(name)(import_module(f"nodule_data.cli.{name}").command)
                self.add_command(typer.main.get_command(single))
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for stage, names in STAGES.items():
            rows = [(name.ljust(width), self.get_command(ctx, name).get_short_help_str(limit=200)) for name in names]
            with formatter.section(stage):
                formatter.write_dl(rows)
