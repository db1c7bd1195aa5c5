"""convert, audit, split, expand and tile."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nodule_data.cli.console import Json, Overwrite, Seed, emit, show_findings
from nodule_data.cli.reading import (
    FormatName,
    reads_data,
)

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

app = typer.Typer()

Sources = Annotated[
    list[Path], typer.Argument(metavar="DATA", help="A Labelme, VOC, COCO or YOLO folder. Several are merged.")
]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.")]
To = Annotated[FormatName | None, typer.Option(help="The format to write. Default: the source's.")]
Images = Annotated[
    Literal["copy", "link", "none"], typer.Option(help="Copy the images, link to them, or write labels only.")
]
Group = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="Images whose names give the same match share a split: '^(lot\\d+)_'."),
]
Keep = Annotated[
    Path | None,
    typer.Option(metavar="PREVIOUS", help="An earlier output or run. Its splits and class ids stay; new images join."),
]
Folds = Annotated[int | None, typer.Option(min=2, metavar="K", help="Also deal the images outside test into K folds.")]
FlipSplits = Annotated[str, typer.Option(metavar="NAMES", help="The splits to flip, such as train,test.")]
Overlap = Annotated[float, typer.Option(min=0, max=0.9, help="The least share of a tile that its neighbour repeats.")]
Empty = Annotated[
    float, typer.Option(min=0, max=1, help="The share of tiles without defects to keep. Val and test keep all.")
]
_RATIOS = "Train/val/test, or train/test as in 85/15."


def _describe(summary: dict[str, Any]) -> str:
    splits = ", ".join(f"{name} {count:,}" for name, count in summary["splits"].items())
    classes = "1 class" if len(summary["classes"]) == 1 else f"{len(summary['classes']):,} classes"
    return f"{summary['images']:,} images ({splits}), {summary['boxes']:,} boxes, {classes}"


def _write(data: list[Path], out: Path, to: str | None, as_json: bool, **steps: Any) -> None:
    from nodule_data.curation.converting import convert

    dataset = convert(data, out, to, lazy=True, **steps)
    summary = dataset.summary()
    if folds := Counter(sample.fold for sample in dataset.samples if sample.fold is not None):
        summary["folds"] = [folds[fold] for fold in range(max(folds) + 1)]
    show_findings(dataset.findings)
    emit(as_json, summary, f"Wrote {out} as {dataset.format}: {_describe(summary)}.")


@app.command()
@reads_data()
def convert(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    to: Annotated[FormatName, typer.Option(help="The format to write.")],
    split: Annotated[str | None, typer.Option(metavar="80/10/10", help=f"Split anew. {_RATIOS}")] = None,
    group: Group = None,
    keep: Keep = None,
    folds: Folds = None,
    tile: Annotated[int | None, typer.Option(metavar="SIZE", help="Cut images into tiles of this many pixels.")] = None,
    overlap: Overlap = 0.2,
    empty: Empty = 0.1,
    flip: Annotated[str | None, typer.Option(metavar="h,v,hv", help="Add mirrored copies.")] = None,
    flip_splits: FlipSplits = "train",
    seed: Seed = 0,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Convert or merge datasets. Can also split, tile and flip, in that order.

    Splits that the source has are kept, unless --split, --group, --keep or --folds asks for new ones.
    """
    steps: dict[str, Any] = {"split": split, "group": group, "keep": keep, "folds": folds, "seed": seed}
    steps |= {"tile": tile, "overlap": overlap, "empty": empty, "flip": flip, "flip_splits": flip_splits}
    _write(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)


@app.command()
@reads_data()
def audit(
    options: "ReadOptions",
    data: Sources,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots and pictures.")
    ] = None,
    imgsz: Annotated[int, typer.Option(min=1, help="Find the boxes that are too small at this input size.")] = 640,
    group: Group = None,
    as_json: Json = False,
) -> None:
    """Find bad images, bad labels, duplicates and leaks between splits. Exits with 1 on errors."""
    from nodule_data.curation.auditing import audit

    result = audit(data, imgsz, group, report, options=options)
    summary = result.summary()
    show_findings(result.findings)
    lines = [f"{_describe(summary)}."]
    for label, counts in summary["per_class"].items():
        splits = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        lines.append(f"{sum(counts.values()):>9,}  {label}" + (f"  ({splits})" if len(counts) > 1 else ""))
    lines.append(
        f"Errors: {summary['errors']:,}. Warnings: {summary['warnings']:,}." + (f" Report: {report}" * bool(report))
    )
    emit(as_json, summary, "\n".join(lines))
    if summary["errors"]:
        raise typer.Exit(1)


@app.command()
@reads_data()
def split(
    options: "ReadOptions",
    data: Sources,
    out: Out,
    ratios: Annotated[
        str | None, typer.Option(metavar="80/10/10", help=f"{_RATIOS} Default: as in --keep, else 80/10/10.")
    ] = None,
    seed: Seed = 0,
    group: Group = None,
    keep: Keep = None,
    folds: Folds = None,
    to: To = None,
    images: Images = "copy",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Split into train, val and test, balanced by class. Duplicates and copies stay together."""
    ratios = "80/10/10" if ratios is None and keep is None else ratios
    steps = {"split": ratios, "group": group, "keep": keep, "folds": folds, "seed": seed}
    _write(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)


@app.command()
@reads_data()
def expand(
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
    _write(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)


@app.command()
@reads_data()
def tile(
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
    _write(data, out, to, as_json, images=images, overwrite=overwrite, options=options, **steps)
