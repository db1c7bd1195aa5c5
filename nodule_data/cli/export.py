"""`export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json, Overwrite
from nodule_data.cli.score_options import GradeLimits


def command(
    run: Annotated[Path, typer.Argument(help="A folder that `train` made.")],
    out: Annotated[Path, typer.Option(help="The file to write, such as model.zip or model.onnx.")],
    format: Annotated[
        Literal["onnx", "openvino"] | None, typer.Option(help="Default: onnx if OUT ends in .onnx, else openvino.")
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Use 8-bit numbers, for a smaller and faster model.")] = False,
    max_drop: Annotated[
        float, typer.Option(min=0, help="The points of mAP@0.5 that the file may lose on val. 100 accepts any model.")
    ] = 1.0,
    recall: Annotated[
        float | None, typer.Option(min=0, max=1, help="Set the thresholds to reach this recall on val.")
    ] = None,
    grades: GradeLimits = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn a run into one file that runs without torch."""
    from nodule_data.train.export.export import export

    result = export(run, out, format, int8=int8, max_drop=max_drop, recall=recall, grades=grades, overwrite=overwrite)
    emit(as_json, result.summary(), result.text())
