"""`ablate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json, Overwrite, Ray, Settings, parse_settings
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


def _choices(vary: list[str] | None) -> dict[str, list[Any]]:
    pairs = [text.partition("=") for text in vary or ()]
    try:
        if all(name and values for name, _, values in pairs):
            return parse_settings([f"{name}=[{values}]" for name, _, values in pairs])
    except typer.BadParameter:
        pass
    raise typer.BadParameter("write it as NAME=A,B, such as box_loss=ciou,eiou", param_hint="--vary")


@reads_data()
def command(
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
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="Try each value of a setting. Repeat it to try all combinations."),
    ] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Add a row for a model. Repeatable.")] = None,
    recipe: Annotated[str | None, typer.Option(help="For every row: a recipe's name or a YAML file.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="The epochs for each row.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The minutes for each row. Default: 5.")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's long side. Default: chosen for your boxes.")] = None,
    no_pretrained: Annotated[
        bool, typer.Option("--no-pretrained", help="Start every row from random weights.")
    ] = False,
    device: Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: the best.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed for the split and for every row. Default: 0.")] = None,
    settings: Settings = None,
    ray: Ray = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep finished rows, and train the rest.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train several models for equally long, and compare them: the papers' models, or your own."""
    changes = parse_settings(settings) | ({"device": device} if device else {})
    changes |= {"pretrained": False} if no_pretrained else {}
    choices = _choices(vary)

    from nodule_data.workflows.ablation.ablate import ablate

    ablation = ablate(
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
