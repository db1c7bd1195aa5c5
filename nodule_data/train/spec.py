"""What a detector is made of, as data. Imports no torch."""

from typing import Annotated

from msgspec import Meta, Struct

from nodule_data.runs.recipe import BoxLoss, Stride


class Spec(Struct, frozen=True, kw_only=True):
    """Enough to build a network again. The parts are names in `table.py`."""

    backbone: str = ""
    neck: str = ""
    head: str = ""
    attention: str = "none"
    box_loss: BoxLoss = "ciou"
    width: Annotated[int, Meta(ge=8, le=1024)] = 64  # channels of the neck's finest level
    depth: Annotated[int, Meta(ge=1, le=8)] = 1  # blocks in each of the neck's nodes
    strides: tuple[Stride, ...] = (8, 16, 32)
    free_strides: bool = False  # the parts take any run of strides, so training may choose them
    outlines: bool = False  # it has an `OutlineHead` too
    # In place of the parts, the name of an Ultralytics model. Never its layer list, which Ultralytics would evaluate.
    stock: str | None = None
