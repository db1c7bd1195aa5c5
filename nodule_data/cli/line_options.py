"""The options of the commands that run a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Model = Annotated[Path, typer.Argument(help="An exported file, or a run folder.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="auto uses a GPU if one can run the model.")]
Watch = Annotated[bool, typer.Option("--watch", help="Watch the folder, and grade each new image.")]
Log = Annotated[Path | None, typer.Option(help="The SQLite line log. A live source has one in the user's data folder.")]
Keep = Annotated[Path | None, typer.Option(help="The folder for doubtful plates. Default: beside the log.")]
Every = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="With --trigger frame: take one frame this often.")
]
LineFile = Annotated[
    Path | None, typer.Option("--line", metavar="FILE", help="A line file: scale, regions, rules and outputs.")
]
Trigger = Annotated[
    Literal["passage", "frame", "plc"] | None,
    typer.Option(help="When to grade. Default: each passing plate, or each file."),
]
Resolution = Annotated[
    str | None, typer.Option(metavar="WIDTHxHEIGHT", help="The size for a numbered camera. Default: its largest.")
]
