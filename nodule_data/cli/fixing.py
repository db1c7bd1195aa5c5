"""`annotate`, `apply` and `retrain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import Json, Overwrite, emit, show_findings
from nodule_data.cli.reading import reads_data
from nodule_data.cli.training import Settings, parse_settings

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

app = typer.Typer()


@app.command()
@reads_data()
def annotate(
    options: "ReadOptions",
    source: Annotated[Path, typer.Argument(metavar="RUN|DATA", help="A run, a dataset or a folder of images.")],
    out: Annotated[Path, typer.Option(help="The Labelme folder to make.")],
    model: Annotated[
        Path | None, typer.Option(help="A run or an exported file that pre-labels DATA's unlabelled images.")
    ] = None,
    image: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Send this image. Repeatable.")] = None,
    tag: Annotated[str | None, typer.Option(help="Send the images that have this tag in the App.")] = None,
    view: Annotated[str | None, typer.Option(help="Send the images of this saved view in the App.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Send only the worst N images.", metavar="N")] = None,
    suspicion: Annotated[
        float | None, typer.Option(min=0, max=1, help="Suggest fixes from this suspicion up. Default: 0.5.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(help="Suggest only this kind: missing, spurious, badly_placed or wrong_class. Repeatable."),
    ] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Write the folder without opening Labelme.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Open the worst images in Labelme, with the model's suggestions. `apply` carries the fixes back."""
    from nodule_data.loop import annotating

    def show(result: annotating.Sending) -> None:
        show_findings(result.findings)
        emit(as_json, result, result.text())

    annotating.annotate(
        source,
        out,
        model=model,
        images=image or None,
        tag=tag,
        view=view,
        limit=limit,
        suspicion=suspicion,
        kinds=kind,
        app=not no_app,
        ready=show,
        overwrite=overwrite,
        options=options,
    )


@app.command()
def apply(
    source: Annotated[
        Path, typer.Argument(metavar="DIR|RUN|DATA", help="A folder from `annotate`, or what was reviewed in the App.")
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before writing.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List every change and write nothing.")] = False,
    keep_source: Annotated[
        bool, typer.Option("--keep-source", help="In a conflict, keep the source's version and apply the rest.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put back the files that the last apply changed.")] = False,
    as_json: Json = False,
) -> None:
    """Merge fixes into the original annotation files, after showing them. Backs up; all or nothing."""
    from nodule_data.dataset.findings import NoduleError
    from nodule_data.loop import applying

    if undo and (dry_run or keep_source):
        raise typer.BadParameter("it goes with neither --dry-run nor --keep-source", param_hint="--undo")
    shown = False

    def confirm(plan: applying.Applied) -> bool:
        nonlocal shown
        shown = True
        show_findings(plan.findings)
        print(plan.preview(), file=sys.stderr)
        if yes:
            return True
        print("Write these changes? [y/N] ", end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline() if sys.stdin else ""):
            print(file=sys.stderr)
            raise NoduleError("Nothing was changed: there is nobody to ask. Pass --yes to apply.")
        return answer.strip().lower() in ("y", "yes")

    result = applying.apply(source, confirm=confirm, undo=undo, keep_source=keep_source, dry_run=dry_run)
    if not shown:
        show_findings(result.findings)
    emit(as_json, result, f"{result.preview(None)}\n{result.text()}" if dry_run and result.files else result.text())


@app.command()
@reads_data("classes")
def retrain(
    options: "ReadOptions",
    run: Annotated[Path, typer.Argument(help="The run to go on from.")],
    out: Annotated[Path, typer.Option(help="The new run's folder.")],
    add: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="Another dataset to take in. Repeatable.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="In place of the run's own budget.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Time for the training, in place of the run's budget.")] = None,
    hard_weight: Annotated[
        float, typer.Option(min=1, max=100, help="How many times as often a hard example is shown.")
    ] = 3.0,
    device: Annotated[str | None, typer.Option(help="cpu, mps, or GPUs such as 0 or 0,1. Default: the best.")] = None,
    settings: Settings = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a round that was stopped.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train the next round on the current labels, with the same recipe and splits, and compare it with the last.

    The run's own sources are read as they were before. The reading options here are for --add.
    """
    from nodule_data.loop import retraining

    result = retraining.retrain(
        run,
        out,
        add=add or (),
        epochs=epochs,
        minutes=minutes,
        settings=parse_settings(settings) | ({"device": device} if device else {}),
        hard_weight=hard_weight,
        resume=resume,
        overwrite=overwrite,
        options=options,
    )
    show_findings(result.run.dataset.findings)
    emit(as_json, result.summary(), result.text())
