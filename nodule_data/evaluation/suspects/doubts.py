"""The rows that a ranking is made of, and the names of their kinds."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# What would fix the labels.
KINDS = {"missing": "Missing", "spurious": "Spurious", "badly_placed": "Badly placed", "wrong_class": "Wrong class"}
MISSING, SPURIOUS, BADLY_PLACED, WRONG_CLASS, SOUND = range(5)  # the first four are positions in `KINDS`
# Mistakes that take several rows to fix.
MERGED, SHIFTED_LOT, UNLABELLED_CLASS = "merged", "shifted_lot", "unlabelled_class"
PATTERNS = {MERGED: "One box around two defects", SHIFTED_LOT: "Shifted lot", UNLABELLED_CLASS: "Class not labelled"}
NO_PATTERN = {"pattern": "", "lot": "", "dx": np.nan, "dy": np.nan}

LIKELY = 0.5


def doubts(
    kind: ArrayLike, suspicion: ArrayLike, label: ArrayLike, guess: ArrayLike, **pattern: object
) -> pd.DataFrame:
    """`label` and `guess` are the positions of the doubted label and of the suggested box, or -1 for none."""
    return pd.DataFrame({"kind": kind, "suspicion": suspicion, "label": label, "guess": guess} | NO_PATTERN | pattern)


def overrule(rows: pd.DataFrame, better: pd.DataFrame) -> pd.DataFrame:
    """`better` takes the place of the rows about the same labels, and of those that add the same boxes."""
    same_label = rows.label.isin(better.label)
    return pd.concat([rows[~np.where(rows.label >= 0, same_label, rows.guess.isin(better.guess))], better])
