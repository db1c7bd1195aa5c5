"""`convert`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from nodule_data.cli.dataset_options import (
    RATIOS,
    Empty,
    FlipSplits,
    Folds,
    Group,
    Images,
    Keep,
    Out,
    Overlap,
    Sources,
    write_and_report,
)
from nodule_data.cli.options import Json, Overwrite, Seed
from nodule_data.cli.read_options import WrittenFormat, reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    to: Annotated[WrittenFormat, typer.Option(help="The format to write.")],
    split: Annotated[str | None, typer.Option(metavar="80/10/10", help=f"Make new splits. {RATIOS}")] = None,
    group: Group = None,
    keep: Keep = None,
    folds: Folds = None,
    tile: Annotated[int | None, typer.Option(metavar="SIZE", help="Cut images into tiles of this many pixels.")] = None,
    overlap: Overlap = 0.2,
    empty: Empty = 0.1,
    flip: Annotated[str | None, typer.Option(metavar="h,v,hv", help="Add mirrored copies.")] = None,
    flip_splits: FlipSplits = "train",
    seed: Seed = 0,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Convert or merge datasets. Can also split, tile and flip, in that order.

    Splits that the source has are kept, unless --split asks for new ones.
    """
    steps: dict[str, Any] = {"split": split, "group": group, "keep": keep, "folds": folds, "seed": seed}
    steps |= {"tile": tile, "overlap": overlap, "empty": empty, "flip": flip, "flip_splits": flip_splits}
    write_and_report(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)
