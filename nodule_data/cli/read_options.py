"""The options of every command that reads a dataset."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions

ReadFormat = Literal["coco", "yolo", "voc", "labelme", "masks", "cvat", "csv", "dota", "isat", "yolo-seg"]
WrittenFormat = Literal["coco", "yolo", "voc", "labelme", "masks", "yolo-seg"]

From = Annotated[ReadFormat | None, typer.Option("--from", help="The source's format. Default: detected.")]
Rename = Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Rename or merge a class. Repeatable.")]
Classes = Annotated[Path | None, typer.Option(help="A text file that sets the class order: one name per line.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out images with errors instead of stopping.")]
Unlabelled = Annotated[
    Literal["skip", "good"], typer.Option(help="Leave out images with no annotation file, or count them as good.")
]
Encoding = Annotated[str | None, typer.Option(help="Encoding of annotation files that are not Unicode, such as gbk.")]
VocDevkit = Annotated[bool, typer.Option("--voc-devkit", help="VOC pixels count from 1: xmin=10 starts at 9.")]


def read_options(
    from_format: From = None,
    rename: Rename = None,
    classes: Classes = None,
    skip_bad: SkipBad = False,
    unlabelled: Unlabelled = "skip",
    encoding: Encoding = None,
    voc_devkit: VocDevkit = False,
) -> "ReadOptions":
    from nodule_data.converters.text import read_names
    from nodule_data.dataset.options import ReadOptions

    pairs = [pair.partition("=") for pair in rename or ()]
    if not all(old and new for old, _, new in pairs):
        raise typer.BadParameter("write it as OLD=NEW", param_hint="--rename")
    return ReadOptions(
        format=from_format,
        rename={old: new for old, _, new in pairs},
        classes=read_names(classes, encoding) if classes else (),
        skip_bad=skip_bad,
        unlabelled=unlabelled,
        encoding=encoding,
        voc_devkit=voc_devkit,
    )


def reads_data(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of `read_options`, less those named. It receives them as its argument `options`."""
    flags = [flag for flag in inspect.signature(read_options).parameters.values() if flag.name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            options = read_options(**{flag.name: arguments.pop(flag.name) for flag in flags})
            command(options=options, **arguments)

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
        with_flags.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
        return with_flags

    return decorate
