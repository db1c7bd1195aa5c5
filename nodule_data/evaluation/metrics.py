"""COCO's matching and figures, by hotcoco, with no cap on detections."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import hotcoco
import numpy as np

from nodule_data.converters.predictions.arrays import EVERY_CLASS, Boxes, truth_boxes
from nodule_data.converters.predictions.frame import from_frame
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.evaluation.overlap import MAX_CELLS, independent_parts

if TYPE_CHECKING:
    import pandas as pd

IOUS = np.linspace(0.5, 0.95, 10)
SIZES = ("small", "medium", "large")  # box area: up to 32x32, up to 96x96, above

_NO_CAP = 2**31 - 1
_BATCH = 100_000  # predictions whose matches are held as Python lists at one time


def measured_mean(values: np.ndarray) -> float | None:
    """The mean of what is not NaN; None, for "not measured", if nothing is."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


@dataclass(frozen=True)
class CocoFigures:
    """COCO's tables, with NaN where there is no truth. The last axis is all sizes, then `SIZES`."""

    precision: np.ndarray  # IoU, recall, class, size
    recall: np.ndarray  # IoU, class, size

    def ap50(self, label: int | slice = slice(None), size: int = 0) -> float | None:
        return measured_mean(self.precision[0, :, label, size])

    def ap75(self) -> float | None:
        return measured_mean(self.precision[5, :, :, 0])

    def ap(self, label: int | slice = slice(None), size: int = 0) -> float | None:
        return measured_mean(self.precision[:, :, label, size])

    def ar(self, size: int = 0) -> float | None:
        return measured_mean(self.recall[:, :, size])


def _as_crowds(truth: Boxes, classes: int) -> tuple[Boxes, np.ndarray]:
    """Each ignored region as a crowd of every class, which is how COCO says it. Also each new row's old one."""
    ignored = truth.label == EVERY_CLASS
    rows = np.repeat(np.arange(len(truth)), np.where(ignored, classes, 1))
    label = truth.label[rows]
    label[ignored[rows]] = np.tile(np.arange(classes), ignored.sum())
    return replace(truth[rows], label=label), rows


def least_box_iou(truth: Boxes, ious: Iterable[float]) -> float:
    """Boxes that overlap less cannot match. Two masks can, as long as their boxes overlap at all."""
    return min(ious) if truth.segmentation is None else 0.0


def _in_parts(
    truth: Boxes, predicted: Boxes, image_ids: np.ndarray, iou: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image ids for the truths and the predictions, and scores, with each crowded image taken as several.

    hotcoco holds the IoU of every pair on an image: 3.2 GB for 20,000 boxes. The figures stay the same.
    """
    truth_ids, predicted_ids, scores = image_ids[truth.image], image_ids[predicted.image], predicted.score
    cells = np.bincount(truth.image, minlength=len(image_ids)) * np.bincount(predicted.image, minlength=len(image_ids))
    crowded = np.flatnonzero(cells > MAX_CELLS)
    if len(crowded):  # equal scores rank by image id, so ranks take their place before the ids change
        scores = 1 - np.argsort(np.lexsort((predicted_ids, -scores))) / len(scores)
    free = len(image_ids)
    for image in crowded:
        labels, guesses = truth.image == image, predicted.image == image
        parts = independent_parts(truth[labels], predicted[guesses], iou)
        truth_ids[labels], predicted_ids[guesses] = (free + part for part in parts)
        free += 1 + max(part.max() for part in parts)
    return truth_ids, predicted_ids, scores


def _evaluator(
    truth: Boxes, predicted: Boxes, image_ids: np.ndarray, classes: int, by_size: bool, ious: Sequence[float] = ()
) -> hotcoco.COCOeval:
    """Annotation ids are row numbers from 1, in both sets. If the truth has masks, both are matched by their masks."""
    truth_ids, predicted_ids, scores = _in_parts(truth, predicted, image_ids, least_box_iou(truth, ious or IOUS))
    true_masks = masks = None
    if truth.segmentation is not None:
        true_masks, masks = truth.segmentation.tolist(), predicted.segmentations.tolist()
    last = max(ids.max(initial=0) for ids in (image_ids, truth_ids, predicted_ids))
    images = [{"id": number} for number in range(last + 1)]
    categories = [{"id": number, "name": str(number)} for number in range(classes)]
    labels = hotcoco.COCO.from_arrays(
        images,
        categories,
        truth_ids,
        truth.label,
        truth.xywh,
        area=truth.area,
        iscrowd=truth.crowd,
        segmentation=true_masks,
    )
    rows = np.column_stack([predicted_ids, predicted.xywh, scores, predicted.label])
    evaluator = hotcoco.COCOeval(labels, labels.load_res(rows, segmentation=masks), "bbox" if masks is None else "segm")
    evaluator.params.max_dets = [_NO_CAP]
    if ious:
        evaluator.params.iou_thrs = list(ious)
    if not by_size:
        evaluator.params.area_rng, evaluator.params.area_rng_lbl = [[0, 1e10]], ["all"]
    evaluator.evaluate()
    return evaluator


def coco_figures(
    truth: Boxes, predicted: Boxes, samples: Sequence[Sample], classes: int, by_size: bool = True
) -> CocoFigures:
    if not len(truth):
        return CocoFigures(np.full((10, 101, classes, 4), np.nan), np.full((10, classes, 4), np.nan))
    # Equal scores on different images rank by image id, so the source's own ids must keep their order.
    ids = [sample.coco_id for sample in samples]
    own_order = len(set(map(type, ids))) == 1 and ids[0] is not None
    image_ids = np.argsort(np.argsort(np.array(ids), kind="stable")) if own_order else np.arange(len(samples))
    evaluator = _evaluator(_as_crowds(truth, classes)[0], predicted, image_ids, classes, by_size)
    evaluator.accumulate()
    tables = evaluator.eval or {}
    precision, recall = (np.where(tables[name] < 0, np.nan, tables[name])[..., 0] for name in ("precision", "recall"))
    return CocoFigures(precision, recall)


def match(truth: Boxes, predicted: Boxes, classes: int, ious: Sequence[float]) -> np.ndarray:
    """At each IoU, the row of the truth that each prediction takes, or -1. Both must be in order of image."""
    taken = np.full((len(ious), len(predicted)), -1, np.int32)
    if not len(predicted):
        return taken
    truth, original = _as_crowds(truth, classes)
    image_ids = np.arange(max(truth.image[-1], predicted.image[-1]) + 1)
    cuts = [*sorted(set(predicted.image[::_BATCH].tolist())), len(image_ids)]
    t_cuts, p_cuts = np.searchsorted(truth.image, cuts), np.searchsorted(predicted.image, cuts)
    for t0, t1, p0, p1 in zip(t_cuts, t_cuts[1:], p_cuts, p_cuts[1:], strict=False):
        rows, matches = _read_matches(_evaluator(truth[t0:t1], predicted[p0:p1], image_ids, classes, False, ious))
        taken[:, p0 + rows - 1] = np.where(matches > 0, original[t0 + matches - 1], -1)
    return taken


@contextmanager
def collection_paused() -> Iterator[None]:
    """Searching many short-lived lists for cycles takes longer than making them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@collection_paused()
def _read_matches(evaluator: hotcoco.COCOeval) -> tuple[np.ndarray, np.ndarray]:
    cells = [(cell["dtIds"], cell["dtMatches"]) for cell in evaluator.eval_imgs if cell and cell["dtIds"]]
    levels = range(len(evaluator.params.iou_thrs))
    rows = np.array([row for ids, _ in cells for row in ids])
    return rows, np.array([[row for _, matches in cells for row in matches[level]] for level in levels], np.int32)


def quick_ap(dataset: Dataset, predictions: "pd.DataFrame") -> tuple[float, float]:
    """mAP@0.5 and mAP@0.5:0.95 on every image of `dataset`; 0 if it has no boxes."""
    predicted, classes = from_frame(predictions, dataset)
    figures = coco_figures(truth_boxes(dataset.samples, classes), predicted, dataset.samples, len(classes), False)
    return figures.ap50() or 0.0, figures.ap() or 0.0
