"""The options of the commands that run a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    pass


Model = Annotated[Path, typer.Argument(help="An exported file, or a run folder.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="auto: a GPU where one can run the model.")]
GradeLimits = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]GOOD,NEUTRAL",
        help="The highest Good and Neutral counts, for all defects or one class. Repeatable. Default: the model's.",
    ),
]
Watch = Annotated[bool, typer.Option("--watch", help="Go on taking images as they arrive in the folder.")]
Log = Annotated[Path | None, typer.Option(help="The SQLite line log. A live source has one in the user's data folder.")]
Keep = Annotated[Path | None, typer.Option(help="The folder for doubtful plates. Default: beside the log.")]
Every = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Take one frame of a video or camera this often.")]
