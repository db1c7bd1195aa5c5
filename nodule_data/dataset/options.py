"""How a dataset is read."""

from typing import Literal

from msgspec import Struct


class ReadOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: str | None = None  # None: told by content
    rename: dict[str, str] = {}
    classes: tuple[str, ...] = ()  # these keep their positions; other classes follow
    skip_bad: bool = False  # leave out images with errors instead of stopping
    unlabelled: Literal["skip", "good", "keep"] = "skip"  # "keep" gives samples with `labelled=False`
    encoding: str | None = None
    voc_devkit: bool = False
    need_images: bool = True  # False: trust the sizes that annotations declare, and open no image that has one
