"""The settings that a recipe leaves open, chosen from the training boxes and the machine."""

import logging

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.model import Dataset
from nodule_data.inspection.card import ModelCard
from nodule_data.train.models.spec import Spec, Stride
from nodule_data.train.recipe import Recipe, round_up

log = logging.getLogger(__name__)

# Sizes are in input pixels. A small box is the 10th percentile of sqrt(area); a long one the 95th of the longer side.
_SMALL_WANTED = 16
_SMALL_NEEDS_STRIDE_4 = 8
_LONG_NEEDS_STRIDE_32 = 64
_LEAST_SIZE = 224  # smaller images are enlarged: the backbone learned at this size
_DETAIL_SIZE = 416  # larger ones are not shrunk past this, however large their boxes
_LARGEST_WHOLE, _TILE = 1280, 640
_LEAST_CROP = 160
_STEPS = 8000  # with no budget, about ten minutes of nodule-n on two cores
_EPOCHS = (30, 300)


def _boxes(train: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each box's width and height, and the long side of its image."""
    rows = np.array([(*b.xyxy, max(s.width, s.height)) for s in train.samples for b in s.boxes if not b.crowd])
    return np.maximum(rows[:, 2:4] - rows[:, :2], 1), rows[:, 4]


def _small(sizes: np.ndarray) -> float:
    return float(np.percentile(np.sqrt(sizes.prod(1)), 10))


def _long(sizes: np.ndarray) -> float:
    return float(np.percentile(sizes.max(1), 95))


def _input_sizes(recipe: Recipe, train: Dataset) -> np.ndarray:
    sizes, sides = _boxes(train)
    return sizes * (recipe.scale if recipe.tile else (recipe.imgsz / sides)[:, None])


def choose_input(recipe: Recipe, train: Dataset) -> Recipe:
    """Fill in `imgsz`, `tile` and `scale`: the fewest pixels that leave the small boxes large enough to find."""
    sizes, sides = _boxes(train)
    native = float(np.percentile(sides, 90))
    wanted = min(_SMALL_WANTED / _small(sizes / sides[:, None]), native)
    scale = recipe.scale or round(min(_SMALL_WANTED / _small(sizes), 1), 3)
    tile = recipe.tile
    if tile is None:  # an input size that was asked for is the whole image's
        fits = _long(sizes) * scale <= _TILE
        tile = recipe.scale is not None or (recipe.imgsz is None and wanted > _LARGEST_WHOLE and fits)
    if tile:
        return replace(recipe, tile=True, scale=scale, imgsz=round_up(recipe.imgsz or _TILE))
    size = recipe.imgsz or min(max(wanted, min(native, _DETAIL_SIZE), _LEAST_SIZE), _LARGEST_WHOLE)
    recipe = replace(recipe, tile=False, scale=None, imgsz=round_up(size))
    if (small := _small(_input_sizes(recipe, train))) < _SMALL_NEEDS_STRIDE_4 and size < native:
        log.warning("A tenth of the boxes shrink to %.0f px or less at this input size. --tile would keep them.", small)
    return recipe


def choose_training(recipe: Recipe, spec: Spec, train: Dataset, device: str) -> Recipe:
    """Fill in `strides`, `crop`, `batch` and `settle`, once the input is chosen."""
    assert recipe.imgsz
    sizes = _input_sizes(recipe, train)
    if recipe.strides is None and spec.free_strides:
        fine: tuple[Stride, ...] = (4,) if _small(sizes) < _SMALL_NEEDS_STRIDE_4 else ()
        coarse: tuple[Stride, ...] = (32,) if _long(sizes) > _LONG_NEEDS_STRIDE_32 else ()
        recipe = replace(recipe, strides=(*fine, 8, 16, *coarse))
    # Small boxes are learned faster from many small windows than from a few whole images.
    crop = recipe.crop or min(round_up(max(_long(sizes), _LEAST_CROP)), recipe.imgsz)
    batch = recipe.batch or ((16 if crop <= 256 else 8) if device == "cpu" else (32 if crop <= 320 else 16))
    settle = recipe.settle if recipe.settle is not None else 4 if device == "cpu" and spec.head == "slim" else 0
    return replace(recipe, crop=crop, batch=batch, settle=settle)  # type: ignore[arg-type]


def choose_epochs(recipe: Recipe, epoch_size: int) -> Recipe:
    if recipe.epochs or recipe.minutes:
        return recipe
    return replace(recipe, epochs=int(np.clip(_STEPS * (recipe.batch or 1) / epoch_size, *_EPOCHS)))


def make_card(recipe: Recipe, train: Dataset, stride: int) -> ModelCard:
    assert recipe.imgsz
    overlap = min(round(1.5 * _long(_input_sizes(recipe, train))), recipe.imgsz // 2) if recipe.tile else 0
    return ModelCard(
        classes=train.classes,
        size=recipe.imgsz,
        stride=stride,
        scale=recipe.scale,
        overlap=overlap,
        intensity=train.intensity,
        vote=0.75,
    )
