"""What a detector is made of, as data. Imports no torch."""

from typing import Annotated

from msgspec import Meta, Struct

from nodule_data.runs.recipe import BoxLoss, Stride

SLIM_LAYOUT = ("edge_distributions", "dense_towers", "narrow_stride_4")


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
    # Of the slim neck and head. Stored weights that do not name these were made without them.
    edge_distributions: bool = False
    dense_towers: bool = False
    narrow_stride_4: bool = False
    outlines: bool = False  # it has an `OutlineHead` too
    # In place of the parts, the name of an Ultralytics model. Never its layer list, which Ultralytics would evaluate.
    stock: str | None = None
