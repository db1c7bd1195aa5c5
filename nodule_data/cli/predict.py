"""`predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.line_options import Device, Model
from nodule_data.cli.options import Json, Overwrite, Ray
from nodule_data.cli.read_options import Encoding, From, SkipBad
from nodule_data.system.plurals import counted

if TYPE_CHECKING:
    pass


def command(
    model: Model,
    images: Annotated[list[Path], typer.Argument(help="Images, folders of images, or a dataset.")],
    out: Annotated[Path, typer.Option(help="The COCO results file to write.")],
    conf: Annotated[
        float, typer.Option(min=0, max=1, help="The lowest score to keep. mAP needs weak boxes too.")
    ] = 0.001,
    confident: Annotated[bool, typer.Option("--confident", help="Apply the model's own thresholds instead.")] = False,
    split: Annotated[str | None, typer.Option(help="Read IMAGES as a dataset, and take this split.")] = None,
    device: Device = "auto",
    ray: Ray = None,
    from_format: From = None,
    skip_bad: SkipBad = False,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a model's detections as COCO results."""
    from nodule_data.dataset.options import ReadOptions
    from nodule_data.workflows.predict import predict

    frame = predict(
        model,
        images,
        out,
        conf=None if confident else conf,
        split=split,
        device=device,
        ray=ray,
        overwrite=overwrite,
        options=ReadOptions(format=from_format, skip_bad=skip_bad, encoding=encoding),
    )
    show_findings(frame.attrs["findings"])
    text = f"Wrote {out}: {counted(len(frame), 'box')} in {counted(frame.attrs['images'], 'image')}."
    emit(as_json, {"file": out, "boxes": len(frame), **frame.attrs}, text)
