"""`suspects`."""

from pathlib import Path
from typing import Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json, Ray, Seed
from nodule_data.cli.score_options import check_outputs


def command(
    run: Annotated[Path, typer.Argument(help="A finished run. The ranking is stored in it.")],
    minutes: Annotated[float | None, typer.Option(help="The time for all folds together. Default: 10.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Epochs for each fold, in place of a time.")] = None,
    folds: Annotated[int | None, typer.Option(min=2, help="The number of folds. Default: the data's, or 3.")] = None,
    seed: Seed = 0,
    ray: Ray = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the whole ranking.")] = None,
    as_json: Json = False,
) -> None:
    """Find labels that are probably missing, false, badly placed or of the wrong class."""
    from nodule_data.evaluation.suspects.summary import describe_suspects, summarise_suspects
    from nodule_data.system.csv_files import write_csv
    from nodule_data.workflows.suspect_folds import find_suspects

    check_outputs(None, csv)
    ranking = find_suspects(run, minutes, folds, seed, ray, epochs=epochs)
    if csv:
        write_csv(ranking, csv)
    emit(as_json, summarise_suspects(ranking), describe_suspects(ranking))
