"""How well the predicted outlines fit the labelled ones: mask AP, each defect's area and each plate's covered share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from hotcoco import mask as rle_codec

from nodule_data.converters.coco.writer import encode_shapes
from nodule_data.converters.outlines import label_outline
from nodule_data.converters.predictions.arrays import Boxes, objects, truth_boxes
from nodule_data.converters.predictions.frame import from_frame
from nodule_data.converters.predictions.segmentations import Segmentation, decode_segmentation, to_mask, to_outline
from nodule_data.dataset.geometry import rectangle_ring
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.outlines import defect_lengths, has_outline
from nodule_data.evaluation.bootstrap import Resamples
from nodule_data.evaluation.intervals import Figure
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.metrics import CocoFigures, coco_figures, measured_mean
from nodule_data.system.plurals import counted

if TYPE_CHECKING:
    import pandas as pd

_RESAVED = 0.02  # another format's rounding may change an area by this share


def label_segmentations(samples: Sequence[Sample]) -> np.ndarray:
    """Each label's shape, as `convert --to coco` writes it. None for a label that is only a box."""
    return objects(
        [
            decode_segmentation(encode_shapes(box, s)[0], s.width, s.height) if has_outline(box) else None
            for s in samples
            for box in s.boxes
        ]
    )


def _is_given(segmentations: np.ndarray) -> np.ndarray:
    return np.array([segmentation is not None for segmentation in segmentations], bool)


def _as_masks(boxes: Boxes, segmentations: np.ndarray, samples: Sequence[Sample]) -> Boxes:
    """Each row with its pixels, and with the box round these. One with no segmentation fills its box."""
    masks = []
    for image, xyxy, given in zip(boxes.image.tolist(), boxes.xyxy.tolist(), segmentations, strict=True):
        segmentation: Segmentation = given or (np.array(rectangle_ring(xyxy)),)
        masks.append(to_mask(segmentation, samples[image].width, samples[image].height))
    xywh = rle_codec.to_bbox(masks).reshape(-1, 4)
    return replace(boxes, xyxy=np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), segmentation=objects(masks))


def _areas(boxes: Boxes) -> np.ndarray:
    return rle_codec.area(boxes.segmentations.tolist()).astype(float)


def match_outlines(boxes: Matching, samples: Sequence[Sample]) -> Matching | None:
    """The same rows, matched by their pixels. None if no label has an outline.

    A label that is only a box becomes a crowd: a prediction on it is neither right nor wrong.
    """
    drawn = label_segmentations(samples)
    truth = replace(boxes.truth, crowd=boxes.truth.crowd | ~_is_given(drawn))
    if truth.crowd.all():
        return None
    predicted = _as_masks(boxes.predicted, boxes.predicted.segmentations, samples)
    return replace(boxes, truth=_as_masks(truth, drawn, samples), predicted=predicted)


@dataclass(frozen=True, eq=False)
class OutlineScores:
    dataset: Dataset
    boxes: Matching  # it decides which defects are found
    masks: Matching  # see `match_outlines`
    kept: np.ndarray  # which predictions reach their threshold

    @cached_property
    def coco(self) -> CocoFigures:
        masks = self.masks
        return coco_figures(masks.truth, masks.predicted, self.dataset.samples, masks.classes, by_size=False)

    @cached_property
    def found(self) -> np.ndarray:
        """The predictions that found a label with an outline."""
        return np.flatnonzero(self.kept & self.masks.judge(self.boxes.taken)[0])

    @cached_property
    def area_errors(self) -> np.ndarray:
        """For each of `found`: by what share of its label's area it is too large, or if negative too small."""
        predicted = _areas(self.masks.predicted[self.found])
        true = _areas(self.masks.truth[self.boxes.taken[self.found]])
        return (predicted - true) / np.maximum(true, 1)

    @cached_property
    def length_errors(self) -> np.ndarray:
        """As `area_errors`. Both sides are measured as the line measures them."""
        labels = [(box, sample) for sample in self.dataset.samples for box in sample.boxes]
        taken, guesses = self.boxes.taken[self.found], self.boxes.predicted[self.found]
        found = (labels[row] for row in taken.tolist())
        drawn = [label_outline(box, sample.width, sample.height) for box, sample in found]
        true = defect_lengths(self.boxes.truth.xyxy[taken], drawn)
        predicted = defect_lengths(guesses.xyxy, list(map(to_outline, guesses.segmentations)))
        return (predicted - true) / np.maximum(true, 1)

    @cached_property
    def whole_plates(self) -> np.ndarray:
        """The images whose covered share is known: those with no crowd, and no label that is only a box."""
        truth = self.masks.truth
        return np.bincount(truth.image[truth.crowd], minlength=len(self.dataset.samples)) == 0

    @cached_property
    def true_shares(self) -> np.ndarray:
        return self._covered(self.masks.truth)

    @cached_property
    def predicted_shares(self) -> np.ndarray:
        return self._covered(self.masks.predicted[self.kept])

    def _covered(self, boxes: Boxes) -> np.ndarray:
        """The share of each image's pixels that lie in any of the masks. 0 where that is not known."""
        samples, masks = self.dataset.samples, boxes.segmentations.tolist()
        starts = np.searchsorted(boxes.image, np.arange(len(samples) + 1))
        shares = np.zeros(len(samples))
        for image in np.flatnonzero((np.diff(starts) > 0) & self.whole_plates):
            pixels = rle_codec.area(rle_codec.merge(masks[starts[image] : starts[image + 1]]))
            shares[image] = pixels / (samples[image].width * samples[image].height)
        return shares

    def has_same_labels(self, other: "OutlineScores") -> bool:
        """On the same images and boxes: whether the outlines are the same too, as far as their areas show."""
        ours, theirs = (scores._labelled_pixels() for scores in (self, other))
        return bool(np.allclose(ours, theirs, rtol=_RESAVED))

    def _labelled_pixels(self) -> np.ndarray:
        drawn = self.masks.truth[~self.masks.truth.crowd]
        return np.bincount(drawn.image, _areas(drawn), len(self.dataset.samples))

    def figures(self, resamples: Resamples) -> dict[str, Figure]:
        """Those of `titles.OUTLINE_METRICS`."""
        precisions = resamples.average_precisions(self.masks, self.coco, self.dataset.classes)
        error = np.abs(self.predicted_shares - self.true_shares)
        one_defect = float(self.true_shares.sum() / self.masks.truths.sum())
        return {
            "mask_map50": precisions["map50"],
            "mask_map": precisions["map"],
            "area_error": resamples.median(np.abs(self.area_errors), self.masks.predicted.image[self.found]),
            "covered_share_error": resamples.mean(error, self.whole_plates, one_defect, signed=False),
        }

    def summary(self) -> dict[str, Any]:
        """What the figures rest on, and which way they err."""
        whole = self.whole_plates
        return {
            "labels": int(self.masks.truths.sum()),
            "box_only_labels": int(self.boxes.truths.sum() - self.masks.truths.sum()),
            "found": len(self.found),
            "area_bias": float(np.median(self.area_errors)) if len(self.found) else None,
            "length_bias": float(np.median(self.length_errors)) if len(self.found) else None,
            "plates": int(whole.sum()),
            "covered_share": measured_mean(self.true_shares[whole]),
            "covered_share_bias": measured_mean((self.predicted_shares - self.true_shares)[whole]),
        }

    def notes(self) -> list[str]:
        notes = []
        if labels := int(self.boxes.truths.sum() - self.masks.truths.sum()):
            notes.append(f"Left out of the outline figures, since only a box was drawn: {counted(labels, 'label')}.")
        if plates := int((~self.whole_plates).sum()):
            notes.append(f"The covered share is not known on {counted(plates, 'plate')}, whose labels do not give it.")
        if bare := int((~_is_given(self.boxes.predicted.segmentations)).sum()):
            notes.append(f"Scored as a filled box, since there is no outline: {counted(bare, 'prediction')}.")
        return notes


def quick_mask_ap(dataset: Dataset, predictions: "pd.DataFrame") -> tuple[float, float]:
    """Mask mAP@0.5 and mAP@0.5:0.95 on every image of `dataset`; 0 if either side has no outlines."""
    predicted, classes = from_frame(predictions, dataset)
    boxes = Matching(truth_boxes(dataset.samples, classes), predicted.ranked(), len(classes), 0.5)
    if predicted.segmentation is None or not (masks := match_outlines(boxes, dataset.samples)):
        return 0.0, 0.0
    figures = coco_figures(masks.truth, masks.predicted, dataset.samples, len(classes), by_size=False)
    return figures.ap50() or 0.0, figures.ap() or 0.0
