"""Labels that are drawn round two defects."""

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.overlap import best_of, overlapping, shared_area
from nodule_data.evaluation.suspects.doubts import BADLY_PLACED, MERGED, MISSING, doubts
from nodule_data.evaluation.suspects.evidence import Evidence
from nodule_data.evaluation.suspects.trust import Trust
from nodule_data.inference.boxes import paired_iou

_INSIDE = 0.7  # the share of a prediction that lies in the label
_LARGEST_PART = 0.7  # its IoU with the label
_APART = 0.3  # the IoU of the two
_OWN_LABEL = 0.5  # from this IoU, a prediction belongs to another label
_MOST = 6  # predictions looked at in one label
_FIT = 0.6  # the least IoU of the label with the box round both
_DOUBT = 0.2  # of the usual score: what speaks for one defect, even if the model sees none


def _best_halves(truth: Boxes, predicted: Boxes) -> pd.DataFrame:
    """For each `label` that holds two predictions of its class, the `first` and `second` that explain it best.

    `fit` is its IoU with the box round both. `score` is that of the weaker one.
    """
    pairs = overlapping(predicted, truth)
    claimed = pairs.iou >= _OWN_LABEL
    parts = pairs.where(
        (shared_area(predicted, truth, pairs) >= _INSIDE * predicted.area[pairs.first])
        & (pairs.iou <= _LARGEST_PART)
        & (predicted.label[pairs.first] == truth.label[pairs.second])
        & (np.bincount(pairs.first, claimed, len(predicted))[pairs.first] == claimed)
    )
    rows = pd.DataFrame({"label": parts.second, "guess": parts.first}).groupby("label").head(_MOST)
    label, first, second = rows.merge(rows, on="label").query("guess_x < guess_y").to_numpy().T
    one, other = predicted.xyxy[first], predicted.xyxy[second]
    around = np.hstack([np.minimum(one, other)[:, :2], np.maximum(one, other)[:, 2:]])
    fit = paired_iou(around, truth.xyxy[label]) * (paired_iou(one, other) <= _APART)
    halves = {"label": label, "first": first, "second": second, "fit": fit, "score": predicted.score[second]}
    return pd.DataFrame(halves).iloc[best_of(label, fit**2 * predicted.score[second])]


def merged_labels(truth: Boxes, objects: Boxes, evidence: Evidence, trust: Trust, suspicion: pd.Series) -> pd.DataFrame:
    """Two doubts for each such label: move it to one defect, and add the other. `suspicion` is what is known of it."""
    label, first, second, fit, score = (column.to_numpy() for _, column in _best_halves(truth, objects).items())
    usual = score / evidence.guesses.relative_score.to_numpy()[second]
    as_two, as_one = score * fit**4, evidence.labels.close_support.to_numpy()[label] + _DOUBT * usual
    # Where people often draw one box round several patches, the model's boxes on such patches are little trusted.
    chance = as_two / (as_two + as_one) * trust.chance[first] * trust.chance[second]
    merged = (fit >= _FIT) & (as_two >= as_one) & ~truth.crowd[label]
    chance = np.maximum(chance[merged], suspicion[label[merged]].to_numpy())
    moved = doubts(BADLY_PLACED, chance, label[merged], first[merged], pattern=MERGED)
    return pd.concat([moved, doubts(MISSING, chance, -1, second[merged], pattern=MERGED)])
