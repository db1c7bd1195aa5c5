"""`split`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.dataset_options import RATIOS, Folds, Group, Images, Keep, Out, Sources, To, write_and_report
from nodule_data.cli.options import Json, Overwrite, Seed
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    ratios: Annotated[
        str | None, typer.Option(metavar="80/10/10", help=f"{RATIOS} Default: as in --keep, else 80/10/10.")
    ] = None,
    seed: Seed = 0,
    group: Group = None,
    keep: Keep = None,
    folds: Folds = None,
    to: To = None,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Split into train, val and test, balanced by class. Duplicates and copies stay together."""
    ratios = "80/10/10" if ratios is None and keep is None else ratios
    steps = {"split": ratios, "group": group, "keep": keep, "folds": folds, "seed": seed}
    write_and_report(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)
