"""Every setting of a training run. A run stores its recipe with each choice filled in."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

BoxLoss = Literal["ciou", "diou", "giou", "eiou", "focal-eiou"]
Stride = Literal[4, 8, 16, 32]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Side = Annotated[int, Meta(ge=32, le=8192)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]

BUDGETS = ("epochs", "steps", "minutes")
SMALL_MODEL, LARGER_MODEL = "nodule-n", "nodule-s"  # `train` chooses between these


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a setting to the model's row in the table, or to `train`'s look at the data and the machine."""

    model: str | None = None
    backbone: str | None = None
    neck: str | None = None
    attention: str | None = None
    box_loss: BoxLoss | None = None
    strides: tuple[Stride, ...] | None = None
    outlines: bool | None = None  # None stays in a run's recipe, so that each round decides by the labels that it has
    pretrained: bool = True
    weights: str | None = None  # a local file in place of the backbone's download

    split: tuple[Annotated[float, Meta(ge=0, le=100)], ...] | None = None  # for data that has no splits
    expand: tuple[Literal["h", "v", "hv"], ...] = ()  # flipped copies of the training images
    imgsz: Side | None = None
    tile: bool | None = None
    scale: Annotated[float, Meta(gt=0, le=16)] | None = None  # of an image, before it is tiled
    crop: Side | None = None  # the side of the windows that training sees

    epochs: Count | None = None
    steps: Count | None = None
    minutes: Positive | None = None
    patience: Annotated[int, Meta(ge=0)] = 12  # validations without a gain before an early stop; 0 never stops
    keep_best: bool = True  # the weights that score best on val. False: the last, with no validation on the way
    batch: Count | None = None
    optimizer: Literal["muon", "adamw", "sgd"] | None = None
    lr: Positive | None = None
    backbone_lr: Positive | None = None  # times `lr`, for a pretrained backbone
    decay: Literal["cosine", "linear"] | None = None  # of the rate, after the warm-up
    final_lr: Share = 0.01  # times `lr`
    warmup: Share = 0.03  # of the run
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Share = 0.15
    freeze: Share = 0.0  # the backbone is frozen for this share of the run
    frozen_batch: Count | None = None
    settle: Literal[0, 4, 8] | None = None  # the backbone down to this stride stops training after the warm-up

    flips: bool = True
    turns: bool | None = None
    mosaic: Share = 0.5  # the share of windows that are made of four images
    zoom: Annotated[float, Meta(ge=0, le=0.9)] = 0.4
    calm: Share | None = None  # the last share of the run, which has no mosaics and little zoom
    light: Annotated[float, Meta(ge=0, le=0.9)] = 0.25
    blur: Share = 0.1  # the share of windows that are slightly blurred
    dim: Share = 0.1  # the share of windows that are dimmed
    paste: Share = 0.0  # tries for each window to copy a defect to another place; not with outlines

    grades: tuple[str, ...] = ()  # as `--grades` takes them, on top of the rule that suits the data

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    device: str | None = None
    amp: bool = True

    @property
    def budget(self) -> str:
        limits = ((value, unit) for unit in BUDGETS if (value := getattr(self, unit)))
        return " or ".join(f"{value:g} {unit.removesuffix('s') if value == 1 else unit}" for value, unit in limits)
