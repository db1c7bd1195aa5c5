"""`expand`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.dataset_options import FlipSplits, Images, Out, Sources, To, write_and_report
from nodule_data.cli.options import Json, Overwrite
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    flip: Annotated[str, typer.Option(metavar="h,v,hv", help="Mirror left to right, top to bottom, both.")] = "h,v,hv",
    flip_splits: FlipSplits = "train",
    to: To = None,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Add mirrored copies of the train images, with their boxes and shapes."""
    steps = {"flip": flip, "flip_splits": flip_splits}
    write_and_report(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)
