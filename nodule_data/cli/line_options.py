"""The options of the commands that run a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Model = Annotated[Path, typer.Argument(help="An exported file, or a run folder.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="auto: a GPU where one can run the model.")]
Watch = Annotated[bool, typer.Option("--watch", help="Go on taking images as they arrive in the folder.")]
Log = Annotated[Path | None, typer.Option(help="The SQLite line log. A live source has one in the user's data folder.")]
Keep = Annotated[Path | None, typer.Option(help="The folder for doubtful plates. Default: beside the log.")]
Every = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Take one frame of a video or camera this often.")]
Resolution = Annotated[
    str | None, typer.Option(metavar="WIDTHxHEIGHT", help="Of a numbered camera. Default: its largest.")
]
