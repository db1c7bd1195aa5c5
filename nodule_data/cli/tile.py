"""`tile`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.dataset_options import Empty, Images, Out, Overlap, Sources, To, write_and_report
from nodule_data.cli.options import Json, Overwrite, Seed
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    size: Annotated[int, typer.Option(help="A tile's side, in pixels.")] = 640,
    overlap: Overlap = 0.2,
    empty: Empty = 0.1,
    seed: Seed = 0,
    to: To = None,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Cut large images into overlapping tiles. A tile stays in its image's split."""
    steps = {"tile": size, "overlap": overlap, "empty": empty, "seed": seed}
    write_and_report(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)
