"""Whether a run learns outlines, and what each labelled outline asks of the points in its box."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from nodule_data.dataset.model import Box, Dataset, Sample
from nodule_data.dataset.outlines import has_outline
from nodule_data.dataset.rasters import filled
from nodule_data.inference.card import ModelCard
from nodule_data.inference.outline_maps import MAP_STEP
from nodule_data.runs.recipe import Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.train.fit.placement import Pieces, Placements
from nodule_data.train.outline_head import GRID_COLUMNS, POINTS, UNKNOWN
from nodule_data.train.spec import Spec

log = logging.getLogger(__name__)

_LARGEST_PATCH = 256  # pixels along a side
_MARGIN = 1.0  # input pixels round a box that are learned too, since a found box is never exact


def learns_outlines(recipe: Recipe, spec: Spec, train: Dataset, before: bool) -> bool:
    """If most labels have one. A model that knew outlines `before` keeps them as long as any label has one."""
    drawn = [has_outline(box) for sample in train.samples for box in sample.boxes if not box.crowd]
    count = f"{sum(drawn):,} of {len(drawn):,} labels in train have one"
    if recipe.outlines and spec.stock:
        raise NoduleError(f"outlines: {recipe.model} is a stock model, which learns only boxes. Leave that out.")
    if recipe.outlines and not any(drawn):
        raise NoduleError("outlines: no label in train has one. Draw polygons, circles or lines, or leave that out.")
    if not any(drawn):
        return False
    if spec.stock:
        log.info("Outlines  not learned, since a stock model gives only boxes (%s)", count)
        return False
    learns = (before or 2 * sum(drawn) > len(drawn)) if recipe.outlines is None else recipe.outlines
    other = f"--set outlines={'false' if learns else 'true'} changes that"
    log.info("Outlines  %s (%s; %s)", "learned" if learns else "not learned", count, other)
    return learns


def box_classes(train: Dataset) -> tuple[str, ...]:
    """The classes that no label teaches an outline."""
    drawn = {box.label for sample in train.samples for box in sample.boxes if has_outline(box) and not box.crowd}
    names = tuple(name for name in train.classes if name not in drawn)
    if names:
        log.info("Outlines  only boxes for %s, since no such label in train has an outline", ", ".join(names))
    return names


class OutlineTargets:
    """Boxes are counted as in `WorkingImages`. Each is drawn when it is first needed."""

    def __init__(self, samples: Sequence[Sample], card: ModelCard) -> None:
        self._card = card
        self._boxes = [(sample, box) for sample in samples for box in sample.boxes if not box.crowd]
        self._drawn = np.array([has_outline(box) for _, box in self._boxes], bool)
        self._patches: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def rows(
        self,
        boxes: np.ndarray,
        corners: np.ndarray,
        piece_of: np.ndarray,
        pieces: Pieces,
        placements: Placements,
        random: np.random.Generator,
    ) -> np.ndarray:
        """The target of each of `boxes`, as `outline_head.py` describes it. They landed at `corners`."""
        starts, ends = pieces.starts[piece_of], pieces.ends[piece_of]
        reach = np.add(corners, [[-_MARGIN], [_MARGIN]]).clip(starts[:, None], ends[:, None]) / MAP_STEP - 0.5
        first, last = np.ceil(reach[:, 0]), np.floor(reach[:, 1])
        steps = np.maximum(np.ceil((last - first + 1) / POINTS), 1)
        first += np.floor(random.random(steps.shape) * steps)  # in a large box, other points each time
        grid_to_piece = _affines(steps[..., None] * MAP_STEP * np.eye(2), (first + 0.5) * MAP_STEP - starts)
        to_image = np.linalg.inv(_affines(*placements))[piece_of] @ grid_to_piece

        truth = np.zeros((len(boxes), POINTS, POINTS), np.uint8)
        for row in np.flatnonzero(self._drawn[boxes]).tolist():
            patch, to_patch = self._patch(int(boxes[row]))
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(patch, to_patch @ to_image[row], (POINTS, POINTS), truth[row], flags)
        inside = first[..., None] + steps[..., None] * np.arange(POINTS) <= last[..., None]
        known = inside[:, 0, None] & inside[:, 1, :, None] & self._drawn[boxes, None, None]
        rows = np.empty((len(boxes), GRID_COLUMNS + POINTS**2), np.float32)
        rows[:, :GRID_COLUMNS] = np.column_stack([first, steps])
        rows[:, GRID_COLUMNS:] = np.where(known, truth / np.float32(255), UNKNOWN).reshape(-1, POINTS**2)
        return rows

    def _patch(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        if index not in self._patches:
            self._patches[index] = _draw(*self._boxes[index], self._card)
        return self._patches[index]


def _affines(matrices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    affines = np.tile(np.eye(3), (len(matrices), 1, 1))
    affines[:, :2, :2], affines[:, :2, 2] = matrices, offsets
    return affines


def _draw(sample: Sample, box: Box, card: ModelCard) -> tuple[np.ndarray, np.ndarray]:
    """How much of each pixel the defect covers, and the matrix that takes a point of the scaled image to that patch."""
    (rows, columns), inside = filled(box, sample.width, sample.height)
    origin, size = np.array([columns.start, rows.start]), np.array(inside.shape[::-1])
    scale = np.divide(card.scaled_size(sample.width, sample.height), (sample.width, sample.height))
    kept = np.ceil(size * np.minimum(scale, 1)).clip(1, _LARGEST_PATCH).astype(int)
    patch = cv2.resize(inside.view(np.uint8) * 255, kept.tolist(), interpolation=cv2.INTER_AREA)
    zoom = kept / size
    # OpenCV counts from a pixel's centre, boxes from its corner.
    return patch, np.column_stack([np.diag(zoom / scale), -origin * zoom - 0.5])
