"""The settings that a recipe leaves open, chosen from the training boxes and the machine."""

import logging
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.model import Dataset
from nodule_data.inference.card import ModelCard
from nodule_data.runs.recipe import Recipe, Stride
from nodule_data.system.parallel import cores
from nodule_data.train.recipe_files import round_up
from nodule_data.train.spec import Spec

log = logging.getLogger(__name__)

# Sizes are in input pixels.
_SMALL_WANTED, _SMALL_WANTED_TILED = 16, 24  # tiles leave room for more, which places boxes better
_SMALL_NEEDS_STRIDE_4 = 10
_LONG_NEEDS_STRIDE_32 = 64
_LEAST_SIZE = 224  # smaller images are enlarged: the backbone learned at this size
_DETAIL_SIZE = 416  # larger ones are not shrunk past this, however large their boxes
_LARGEST_WHOLE, _TILE = 1280, 640
_LEAST_CROP = 160
_ROOM, _LARGEST_ROOMY_CROP = 1.75, 320  # a window of this many times a box shows it whole at any zoom, with its edges
_TELLING_SIZE, _TELLING_DIRECTION = 3, 10  # boxes: a class with fewer says nothing about that
_OBLONG = 1.5
_MUON_LIMIT = 10_000_000  # parameters: past this, orthogonalising takes a CPU longer than the rest of a step
_USUAL_SCHEDULE = {"lr": 0.003, "backbone_lr": 0.33, "decay": "cosine", "calm": 0.0}
_SLIM_MUON_SCHEDULE = {"backbone_lr": 0.17, "decay": "linear", "calm": 0.2}
_LARGE_BATCH, _MINUTES_FOR_LARGE_BATCH = 32, 2
_STEPS = 6000  # with no budget, about ten minutes of nodule-n on two cores
_EPOCHS = (30, 300)


class _Boxes(NamedTuple):
    sizes: np.ndarray  # width and height
    sides: np.ndarray  # the long side of each one's image
    labels: np.ndarray

    @classmethod
    def of(cls, train: Dataset) -> "_Boxes":
        ids = {name: index for index, name in enumerate(train.classes)}
        rows = np.array(
            [(*b.xyxy, max(s.width, s.height), ids[b.label]) for s in train.samples for b in s.boxes if not b.crowd]
        )
        return cls(np.maximum(rows[:, 2:4] - rows[:, :2], 1), rows[:, 4], rows[:, 5])

    def at(self, imgsz: float | None, scale: float | None = None) -> "_Boxes":
        return self._replace(sizes=self.sizes * (scale or (imgsz / self.sides)[:, None]))

    def by_class(self, least: int = _TELLING_SIZE) -> list[np.ndarray]:
        groups = (self.sizes[self.labels == label] for label in np.unique(self.labels))
        return [sizes for sizes in groups if len(sizes) >= least]

    @property
    def small(self) -> float:
        """The 10th percentile of the root of the area, or the median of the smallest class: a rare one counts too."""
        medians = [np.median(sizes.prod(1)) for sizes in self.by_class()]
        return float(min([np.percentile(self.sizes.prod(1), 10), *medians])) ** 0.5

    @property
    def long(self) -> float:
        """The 95th percentile of the longer side."""
        return float(np.percentile(self.sizes.max(1), 95))

    @property
    def largest_class(self) -> float:
        """The median longer side in the class where that is largest, however rare the class."""
        return float(max((np.median(sizes.max(1)) for sizes in self.by_class()), default=0))

    @property
    def large(self) -> float:
        return max(self.long, self.largest_class)

    @property
    def directed(self) -> bool:
        """Whether some class mostly lies one way, as marks from rolling do. A quarter turn would then be untrue."""
        for widths, heights in (sizes.T for sizes in self.by_class(_TELLING_DIRECTION)):
            wide, tall = (widths > _OBLONG * heights).mean(), (heights > _OBLONG * widths).mean()
            if abs(wide - tall) > 0.5:
                return True
        return False


def choose_input(recipe: Recipe, train: Dataset) -> Recipe:
    """Fill in `imgsz`, `tile` and `scale`: the fewest pixels that leave the small boxes large enough to find."""
    boxes = _Boxes.of(train)
    native = float(np.percentile(boxes.sides, 90))
    wanted = min(_SMALL_WANTED / boxes.at(1).small, native)
    scale = recipe.scale or round(min(_SMALL_WANTED_TILED / boxes.small, 1), 3)
    tile = recipe.tile
    if tile is None:  # an input size that was asked for is the whole image's
        fits = boxes.long * scale <= _TILE
        tile = recipe.scale is not None or (recipe.imgsz is None and wanted > _LARGEST_WHOLE and fits)
    if tile:
        return replace(recipe, tile=True, scale=scale, imgsz=round_up(recipe.imgsz or _TILE))
    size = recipe.imgsz or min(max(wanted, min(native, _DETAIL_SIZE), _LEAST_SIZE), _LARGEST_WHOLE)
    recipe = replace(recipe, tile=False, scale=None, imgsz=round_up(size))
    if (small := boxes.at(recipe.imgsz).small) < _SMALL_NEEDS_STRIDE_4 and size < native:
        log.warning("Small boxes shrink to %.0f px at this input size. --tile would keep them larger.", small)
    return recipe


def choose_training(recipe: Recipe, spec: Spec, train: Dataset, device: str) -> Recipe:
    """Fill in `strides`, `crop`, `batch`, `settle` and `turns`, once the input is chosen."""
    imgsz = recipe.imgsz
    assert imgsz
    boxes = _Boxes.of(train).at(imgsz, recipe.scale)
    if recipe.strides is None and spec.free_strides:
        fine: tuple[Stride, ...] = (4,) if boxes.small < _SMALL_NEEDS_STRIDE_4 else ()
        coarse: tuple[Stride, ...] = (32,) if boxes.large > _LONG_NEEDS_STRIDE_32 else ()
        recipe = replace(recipe, strides=(*fine, 8, 16, *coarse))
    # Small boxes are learned faster from many small windows than from a few whole images.
    roomy = min(_ROOM * boxes.largest_class, _LARGEST_ROOMY_CROP)
    crop = recipe.crop or min(round_up(max(boxes.large, roomy, _LEAST_CROP)), imgsz)
    batch = recipe.batch or _choose_batch(recipe, spec, crop, device)
    settle = recipe.settle if recipe.settle is not None else 4 if device == "cpu" and spec.head == "slim" else 0
    turns = (recipe.flips and not boxes.directed) if recipe.turns is None else recipe.turns
    return replace(recipe, crop=crop, batch=batch, settle=settle, turns=turns)


def _choose_batch(recipe: Recipe, spec: Spec, crop: int, device: str) -> int:
    """On two cores or more, half of a light model's step is the same for any batch. A larger batch sees more in the
    same time, which pays once there are enough steps.
    """
    if device != "cpu":
        return 32 if crop <= 320 else 16
    if crop > 256:
        return 8
    has_time = (recipe.minutes or 0) >= _MINUTES_FOR_LARGE_BATCH and not (recipe.epochs or recipe.steps)
    return _LARGE_BATCH if has_time and spec.head == "slim" and cores() > 1 else 16


def choose_schedule(recipe: Recipe, spec: Spec, epoch_size: int, parameters: int) -> Recipe:
    """Fill in `optimizer`, its rates, `decay` and `calm`, and `epochs` if there is no budget."""
    optimizer = recipe.optimizer or ("muon" if parameters <= _MUON_LIMIT else "adamw")
    schedule = _USUAL_SCHEDULE
    if (spec.head, optimizer) == ("slim", "muon"):
        schedule = _SLIM_MUON_SCHEDULE | {"lr": 0.008 if (recipe.batch or 1) >= _LARGE_BATCH else 0.006}
    left_open = {name: value for name, value in schedule.items() if getattr(recipe, name) is None}
    recipe = replace(recipe, optimizer=optimizer, **left_open)
    if recipe.budget:
        return recipe
    return replace(recipe, epochs=int(np.clip(_STEPS * (recipe.batch or 1) / epoch_size, *_EPOCHS)))


def make_card(recipe: Recipe, train: Dataset, stride: int) -> ModelCard:
    assert recipe.imgsz
    overlap = min(round(1.5 * _Boxes.of(train).at(None, recipe.scale).large), recipe.imgsz // 2) if recipe.tile else 0
    return ModelCard(
        classes=train.classes,
        size=recipe.imgsz,
        stride=stride,
        scale=recipe.scale,
        overlap=overlap,
        intensity=train.intensity,
        vote=0.75,
    )
