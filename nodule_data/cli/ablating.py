"""`models` and `ablate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nodule_data.cli.console import Json, Overwrite, emit, show_findings
from nodule_data.cli.reading import reads_data
from nodule_data.cli.training import Settings, parse_settings

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

app = typer.Typer()

Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over the Ray cluster at HOST:PORT, or `auto`.")
]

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


@app.command()
def models(
    names: Annotated[list[str] | None, typer.Argument(help="Only these models. Stock names work too.")] = None,
    num_classes: Annotated[int, typer.Option(min=1, help="Sizes are for this many classes.")] = 1,
    imgsz: Annotated[int, typer.Option(help="GFLOPs and latency are for a square image of this side.")] = 640,
    latency: Annotated[bool, typer.Option("--latency", help="Also time each model on this CPU, in PyTorch.")] = False,
    as_json: Json = False,
) -> None:
    """List the detectors with their sizes, and the parts that can be swapped."""
    from nodule_data.evaluation.wording import text_table
    from nodule_data.train.listing import list_models, list_parts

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


def _choices(vary: list[str] | None) -> dict[str, list[Any]]:
    pairs = [text.partition("=") for text in vary or ()]
    try:
        if all(name and values for name, _, values in pairs):
            return parse_settings([f"{name}=[{values}]" for name, _, values in pairs])
    except typer.BadParameter:
        pass
    raise typer.BadParameter("write it as NAME=A,B, such as box_loss=ciou,eiou", param_hint="--vary")


@app.command()
@reads_data()
def ablate(
    options: "ReadOptions",
    data: Annotated[list[Path], typer.Argument(help="A dataset in any format. Several are merged.")],
    out: Annotated[Path, typer.Option(help="The folder for the table and the runs.")] = Path("ablation"),
    grid: Annotated[
        str | None,
        typer.Option(
            help="copper (the default), copper-losses, aluminium, aluminium-backbones, aluminium-necks, or a YAML file."
        ),
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="Try each value of a setting. Repeat it to cross them.")
    ] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Add a row for a model. Repeatable.")] = None,
    recipe: Annotated[str | None, typer.Option(help="For every row: a recipe's name or a YAML file.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Each row's budget, in passes over the images.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Each row's budget, in time. Default: 5.")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's long side. Default: from the boxes.")] = None,
    no_pretrained: Annotated[
        bool, typer.Option("--no-pretrained", help="Start every row from random weights.")
    ] = False,
    device: Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: the best.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the split and of every row. Default: 0.")] = None,
    settings: Settings = None,
    ray: Ray = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep finished rows, and train the rest.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a grid of models at equal budgets and compare them: the papers' tables, or your own."""
    changes = parse_settings(settings) | ({"device": device} if device else {})
    changes |= {"pretrained": False} if no_pretrained else {}
    choices = _choices(vary)

    from nodule_data.train import ablating

    ablation = ablating.ablate(
        data,
        out,
        grid,
        vary=choices,
        also=also or (),
        recipe=recipe,
        epochs=epochs,
        minutes=minutes,
        imgsz=imgsz,
        seed=seed,
        settings=changes,
        options=options,
        resume=resume,
        overwrite=overwrite,
        ray=ray,
    )
    findings = next(iter(ablation.runs.values())).dataset.findings
    show_findings(findings)
    emit(as_json, {**ablation.summary(), "findings": findings}, ablation.text())
