"""predict, export, inspect, station and log."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nodule_data.cli.ablating import Ray
from nodule_data.cli.console import Json, Overwrite, emit, show_findings
from nodule_data.cli.reading import Encoding, From, SkipBad

if TYPE_CHECKING:
    from nodule_data.inspection.detector import Detector
    from nodule_data.inspection.logbook import Plate

app = typer.Typer()

Model = Annotated[Path, typer.Argument(help="An exported file, or a run folder.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], typer.Option(help="auto: a GPU where one can run the model.")]
GradeLimits = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[CLASS=]GOOD,NEUTRAL",
        help="The highest Good and Neutral counts, for all defects or one class. Repeatable. Default: the model's.",
    ),
]
Watch = Annotated[bool, typer.Option("--watch", help="Go on taking images as they arrive in the folder.")]
Log = Annotated[Path | None, typer.Option(help="The SQLite line log. A live source has one in the user's data folder.")]
Keep = Annotated[Path | None, typer.Option(help="The folder for doubtful plates. Default: beside the log.")]
Every = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Take one frame of a video or camera this often.")]


@app.command()
def predict(
    model: Model,
    images: Annotated[list[Path], typer.Argument(help="Images, folders of images, or a dataset.")],
    out: Annotated[Path, typer.Option(help="The COCO results file to write.")],
    conf: Annotated[float, typer.Option(min=0, max=1, help="The least score. mAP needs the weak boxes too.")] = 0.001,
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
    from nodule_data.train import predicting

    frame = predicting.predict(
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
    text = f"Wrote {out}: {len(frame):,} boxes in {frame.attrs['images']:,} images."
    emit(as_json, {"file": out, "boxes": len(frame), **frame.attrs}, text)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="A folder that `train` made.")],
    out: Annotated[Path, typer.Option(help="The file to write, such as model.zip or model.onnx.")],
    format: Annotated[
        Literal["onnx", "openvino"] | None, typer.Option(help="Default: onnx if OUT ends in .onnx, else openvino.")
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="8-bit numbers, calibrated on the training images.")] = False,
    max_drop: Annotated[float, typer.Option(min=0, help="Points of mAP@0.5 that the file may lose on val.")] = 1.0,
    recall: Annotated[
        float | None, typer.Option(min=0, max=1, help="Set the thresholds to reach this recall on val.")
    ] = None,
    grades: GradeLimits = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Turn a run into one file that runs without torch."""
    from nodule_data.train import exporting

    result = exporting.export(
        run, out, format, int8=int8, max_drop=max_drop, recall=recall, grades=grades, overwrite=overwrite
    )
    emit(as_json, result, result.text())


def _show(plate: "Plate") -> None:
    note = f": {plate.error}" if plate.error else " (doubtful)" if plate.doubtful else ""
    print(f"{plate.grade:<8}{'-' if plate.count is None else plate.count:>5}  {plate.file}{note}", flush=True)


@app.command()
def inspect(
    model: Model,
    source: Annotated[list[str], typer.Argument(help="Images, a folder, a video, a camera number or an address.")],
    watch: Watch = False,
    conf: Annotated[float | None, typer.Option(min=0, max=1, help="The least score. Default: the model's.")] = None,
    iou: Annotated[float | None, typer.Option(min=0, max=1, help="Boxes that overlap more are one defect.")] = None,
    grades: GradeLimits = None,
    log: Log = None,
    csv: Annotated[Path | None, typer.Option(help="Write this run's plates to a CSV file at the end.")] = None,
    annotated: Annotated[Path | None, typer.Option(help="Save each picture with its boxes in this folder.")] = None,
    keep: Keep = None,
    every: Every = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many plates.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Count and grade plates from files, a watched folder, a video or a camera."""
    from nodule_data.evaluation.run import is_run
    from nodule_data.inspection import inspecting

    result = inspecting.inspect(
        _run_detector(model, device) if is_run(model) else model,
        source,
        watch=watch,
        conf=conf,
        iou=iou,
        grades=grades,
        log=log,
        csv=csv,
        annotated=annotated,
        keep=keep,
        every=every,
        limit=limit,
        device=device,
        overwrite=overwrite,
        on_plate=None if as_json else _show,
    )
    emit(as_json, result.summary(), result.text())
    if 0 < result.grades["Error"] == sum(result.grades.values()):
        print(f"Error: no plate could be graded. {result.plates[-1].file}: {result.plates[-1].error}", file=sys.stderr)
        raise typer.Exit(1)


def _run_detector(run: Path, device: Literal["auto", "cpu", "gpu"]) -> "Detector":
    from nodule_data.train.predicting import open_model

    return open_model(run, device)


@app.command()
def station(
    model: Annotated[Path | None, typer.Argument(help="An exported file. Default: pick one in the window.")] = None,
    source: Annotated[str | None, typer.Argument(help="A folder, image, video, camera number or address.")] = None,
    watch: Watch = False,
    grades: GradeLimits = None,
    log: Log = None,
    keep: Keep = None,
    every: Every = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Open the operator's window."""
    from nodule_data.dataset import extras

    extras.require("station")
    from nodule_data.inspection.logbook import describe_totals
    from nodule_data.inspection.station.running import run_station

    totals = run_station(model, source, watch=watch, grades=grades, log=log, keep=keep, every=every, device=device)
    emit(as_json, {"grades": totals}, f"This shift: {describe_totals(totals)}")


@app.command()
def log(
    file: Annotated[Path | None, typer.Argument(help="A line log. Default: the one in the user's data folder.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the plates to this CSV file.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"], help="Start at this local time."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Sum up a line log, or export it as CSV."""
    from nodule_data.inspection.logbook import describe_totals, read_log

    totals = read_log(file, csv, since, overwrite)
    emit(as_json, {"grades": totals, "csv": csv}, describe_totals(totals) + (f"\nWrote {csv}." if csv else ""))
