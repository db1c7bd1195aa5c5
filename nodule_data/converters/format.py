"""What a format's package gives to the table of formats."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nodule_data.converters.drafts import Contents
from nodule_data.converters.tree import Tree
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding


class Reader(NamedTuple):
    files: Callable[[Tree], list[str]]  # those that may be its annotations, told by their names alone
    recognises: Callable[[str], bool]  # whether one of these is, told quickly by its content
    per_image: bool  # False: one file labels many images
    read: Callable[[Tree, ReadOptions], Contents]
    missing_is_good: bool = False  # by the format's own rule, an image with no annotation file shows no defect
    # For a file that describes a dataset and may be given in its place: the dataset's files. None for other paths.
    open_config: Callable[[str, ReadOptions], Tree | None] | None = None


class Writer(NamedTuple):
    image_folder: Callable[[str], str]  # from a split's name
    sidecar: Callable[[Sample, dict[str, int]], tuple[str, bytes]] | None  # an image's own file: path and content
    write_index: Callable[[Dataset, Path], None]
    holds_outlines: bool = True  # False: polygons and masks become boxes, with a warning
    holds_crowds: bool = True  # False: it gets no crowd or ignored region. The manifest keeps them, with a warning
    warnings: Callable[[Dataset], Iterable[Finding]] = lambda _: ()  # what else is lost, here or in its usual tools
    # For a format that holds one kind of shape. From the classes and a sample: the sample in it, and what that changed.
    redraw: Callable[[Sequence[str], Sample], tuple[Sample, list[Finding]]] | None = None


class Format(NamedTuple):
    reader: Reader | None  # None: written only, and read again as `read_as`
    writer: Writer | None  # None: read only
    # "module:function" that carries fixes into its files, given a `Target` and `ImageChanges`. It is named, so that
    # only `apply` pays for importing it. None: the format cannot be edited.
    editor: str | None = None
    read_as: str | None = None
