"""`train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.options import Json, Overwrite, Settings, parse_settings
from nodule_data.cli.read_options import reads_data
from nodule_data.cli.score_options import GradeLimits

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Annotated[list[Path], typer.Argument(help="A dataset in any format. Several are merged.")],
    out: Annotated[Path, typer.Option(help="The run folder to make.")],
    model: Annotated[
        str | None,
        typer.Option(help="A name from `models`, a stock Ultralytics name or a .pt file. Default: by --minutes."),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="copper-paper, aluminium-paper or a YAML file.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the training images.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Time for the whole command.")] = None,
    imgsz: Annotated[int | None, typer.Option(help="The input's long side. Default: chosen for your boxes.")] = None,
    tile: Annotated[bool | None, typer.Option(help="Cut images into tiles. Default: if the boxes are small.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Image windows in each step, over all GPUs.")] = None,
    backbone: Annotated[str | None, typer.Option(help="In place of the model's own.")] = None,
    neck: Annotated[str | None, typer.Option(help="In place of the model's own.")] = None,
    attention: Annotated[str | None, typer.Option(help="In the neck: none or biformer.")] = None,
    box_loss: Annotated[str | None, typer.Option(help="ciou, diou, giou, eiou or focal-eiou.")] = None,
    weights: Annotated[Path | None, typer.Option(help="The backbone's weights, in place of the download.")] = None,
    no_pretrained: Annotated[bool, typer.Option("--no-pretrained", help="Start from random weights.")] = False,
    device: Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: the best.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed and epochs give the same result. Default: 0.")] = None,
    grades: GradeLimits = None,
    settings: Settings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue a run that was stopped.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a detector, then score it on val and test. Splits the data if it has no splits."""
    flags = {
        "tile": tile,
        "batch": batch,
        "backbone": backbone,
        "neck": neck,
        "attention": attention,
        "box_loss": box_loss,
        "weights": weights and str(weights.resolve()),
        "pretrained": False if no_pretrained else None,
        "device": device,
    }
    changes = parse_settings(settings) | {name: value for name, value in flags.items() if value is not None}

    from nodule_data.evaluation.evaluate import evaluate
    from nodule_data.evaluation.summary import describe
    from nodule_data.train.train import train_model

    run = train_model(
        data,
        out,
        recipe=recipe,
        model=model,
        epochs=epochs,
        minutes=minutes,
        imgsz=imgsz,
        seed=seed,
        grades=grades or None,
        settings=changes,
        options=options,
        resume=resume,
        overwrite=overwrite,
    )
    show_findings(run.dataset.findings)
    if as_json:
        from nodule_data.evaluation.report.run_files import evaluate_splits, metrics_of

        metrics = metrics_of(evaluate_splits(run))
        emit(True, {"run": run.folder, "recipe": run.record.recipe, **run.dataset.summary(), **metrics}, "")
    else:
        emit(False, None, f"{describe(evaluate(run))}\nReport: {out / 'report.html'}\nNext: nodule-data review {out}")
