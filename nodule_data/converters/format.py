"""What a format's package gives to the table of formats."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nodule_data.converters.drafts import Contents
from nodule_data.converters.tree import Tree
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions


class Format(NamedTuple):
    extension: str
    signature: str  # a pattern that its annotation files hold
    read: Callable[[Tree, ReadOptions], Contents]
    image_folder: Callable[[str], str]  # from a split's name
    sidecar: Callable[[Sample, dict[str, int]], tuple[str, bytes]] | None  # an image's own file: path and content
    write_index: Callable[[Dataset, Path], None]
    # "module:function" that carries fixes into its files, given a `Target` and `ImageChanges`. It is named, so that
    # only `apply` pays for importing it. None: the format cannot be edited.
    editor: str | None = None
