"""Thresholds for counting. The best F1 often misses more than it invents, so every count would come out low."""

from typing import TYPE_CHECKING

import numpy as np

from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.inference.detector import SCORING_CONF

if TYPE_CHECKING:
    import pandas as pd

F1_SLACK = 0.01
_LEAST_TRUTHS = 100  # with fewer, the balance is mostly chance


def line_thresholds(val: Dataset, predictions: "pd.DataFrame", recall: float | None = None) -> dict[str, float]:
    """For each class: of the thresholds within `F1_SLACK` of the best F1, the one whose total count is truest.

    With `recall`, and for rare classes, they are those of `evaluate`.
    """
    thresholds = dict(evaluate(val, predictions, split="val", recall=recall).thresholds)
    if recall is None:
        boxes = evaluate(val, predictions, split="val", conf=0.0).boxes
        for label, rows in boxes[boxes["outcome"] != "ignored"].groupby("label", observed=True):
            truths = int((rows["kind"] == "truth").sum())
            found = rows[rows["kind"] == "prediction"].sort_values("score", ascending=False)
            if truths >= _LEAST_TRUTHS and (found["outcome"] == "tp").any():
                counts = np.arange(1, len(found) + 1)
                f1 = 2 * (found["outcome"] == "tp").to_numpy().cumsum() / (counts + truths)
                good = np.flatnonzero(f1 >= f1.max() - F1_SLACK)
                last = good[np.abs(counts[good] - truths).argmin()]
                thresholds[str(label)] = np.append(found["score"], 0)[last : last + 2].mean()
    return {label: min(max(float(value), SCORING_CONF), 1.0) for label, value in thresholds.items()}
