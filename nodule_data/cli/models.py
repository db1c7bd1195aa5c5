"""`models`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json

if TYPE_CHECKING:
    pass


_COLUMNS = {
    "backbone": ("backbone", "{}"),
    "neck": ("neck", "{}"),
    "attention": ("attention", "{}"),
    "head": ("head", "{}"),
    "parameters": ("parameters", "{:,}"),
    "parameters_fused": ("fused", "{:,}"),
    "gflops": ("GFLOPs", "{:.2f}"),
    "size_mb": ("MB", "{:.2f}"),
    "latency_ms": ("ms", "{:.1f}"),
}


def command(
    names: Annotated[list[str] | None, typer.Argument(help="Only these models. Stock names work too.")] = None,
    num_classes: Annotated[int, typer.Option(min=1, help="Sizes are for this many classes.")] = 1,
    imgsz: Annotated[int, typer.Option(help="GFLOPs and latency are for a square image of this side.")] = 640,
    latency: Annotated[bool, typer.Option("--latency", help="Also time each model on this CPU, in PyTorch.")] = False,
    as_json: Json = False,
) -> None:
    """List the detectors with their sizes, and the parts that can be swapped."""
    from nodule_data.evaluation.summary import text_table
    from nodule_data.train.catalogue import list_models, list_parts

    rows, parts = list_models(names or (), num_classes, imgsz, latency).to_dict("index"), list_parts()
    columns = {key: column for key, column in _COLUMNS.items() if latency or key != "latency_ms"}
    cells = [["model", *(title for title, _ in columns.values())]]
    cells += [[name, *(form.format(row[key]) for key, (_, form) in columns.items())] for name, row in rows.items()]
    lines = [
        *text_table(cells, left=5),
        f"\nClasses: {num_classes}. Input: {imgsz} px. Fused: with batch norm folded. MB: fused, in half precision.\n",
        *(f"--{part.replace('_', '-')}: {', '.join(choices)}" for part, choices in parts.items()),
    ]
    emit(as_json, {"num_classes": num_classes, "imgsz": imgsz, "models": rows, "parts": parts}, "\n".join(lines))
