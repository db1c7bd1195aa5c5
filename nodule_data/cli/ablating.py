from typing import Annotated

import typer

app = typer.Typer()

Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over the Ray cluster at HOST:PORT, or `auto`.")
]
