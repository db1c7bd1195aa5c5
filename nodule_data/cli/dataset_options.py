"""What the commands that write a dataset share."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.read_options import WrittenFormat
from nodule_data.system.plurals import counted

if TYPE_CHECKING:
    pass


Sources = Annotated[list[Path], typer.Argument(metavar="DATA", help="A dataset in any format. Several are merged.")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.")]
To = Annotated[WrittenFormat | None, typer.Option(help="The format to write. Default: the source's.")]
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
Folds = Annotated[int | None, typer.Option(min=2, metavar="K", help="Also divide train and val into K folds.")]
FlipSplits = Annotated[str, typer.Option(metavar="NAMES", help="The splits to flip, such as train,test.")]
Overlap = Annotated[
    float, typer.Option(min=0, max=0.9, help="The smallest overlap of two tiles, as a share of a tile.")
]
Empty = Annotated[
    float, typer.Option(min=0, max=1, help="The share of tiles without defects to keep. Val and test keep all.")
]
RATIOS = "Train/val/test, or train/test as in 85/15."


def describe_dataset(summary: dict[str, Any]) -> str:
    splits = ", ".join(f"{name} {count:,}" for name, count in summary["splits"].items())
    classes = counted(len(summary["classes"]), "class")
    return f"{counted(summary['images'], 'image')} ({splits}), {counted(summary['boxes'], 'box')}, {classes}"


def write_and_report(data: list[Path], out: Path, to: str | None, as_json: bool, **steps: Any) -> None:
    from nodule_data.curation.convert import convert

    dataset = convert(data, out, to, **steps)
    summary = dataset.summary()
    if folds := Counter(sample.fold for sample in dataset.samples if sample.fold is not None):
        summary["folds"] = [folds[fold] for fold in range(max(folds) + 1)]
    show_findings(dataset.findings)
    emit(as_json, summary, f"Wrote {out} as {dataset.format}: {describe_dataset(summary)}.")
