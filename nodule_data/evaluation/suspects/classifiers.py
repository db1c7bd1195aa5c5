"""Two small classifiers that learn to tell planted errors from sound labels.

Trees find sharp limits, and a network finds smooth trends over many columns. Their mean ranks better than either.
"""

import warnings

import numpy as np
import pandas as pd

from nodule_data.evaluation.suspects.doubts import BADLY_PLACED, MISSING, SOUND, SPURIOUS, WRONG_CLASS

# For each kind, the columns that may only raise (1) or lower (-1) suspicion. This keeps small sets sensible.
_DIRECTIONS = {
    MISSING: {"score": 1, "relative_score": 1, "taken": -1, "iou": -1, "inside": -1},
    SPURIOUS: {"own_support": -1, "close_support": -1, "iou": -1},
    BADLY_PLACED: {"off_centre": 1, "stretch": 1, "misfit": 1, "found_score": 1, "found_relative_score": 1},
    WRONG_CLASS: {"own_support": -1, "own_share": -1, "other_support": 1},
}
_CLASS_COLUMNS = ["label", "found_label"]
_EPOCHS, _BATCHES = 12, 50  # batches in an epoch, however many examples there are
_FARTHEST = 5  # standard deviations


def _by_trees(examples: pd.DataFrame, kinds: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier

    log_odds = []
    for kind in np.unique(kinds[kinds != SOUND]):
        trees = HistGradientBoostingClassifier(
            max_iter=80,
            max_leaf_nodes=10,
            l2_regularization=5,
            max_bins=63,
            monotonic_cst=_DIRECTIONS[kind],
            early_stopping=False,
            random_state=0,
        )
        shown = np.isin(kinds, [kind, SOUND])
        log_odds.append(trees.fit(examples[shown], kinds[shown] == kind).decision_function(asked))
    return np.column_stack(log_odds)


def _by_network(examples: pd.DataFrame, kinds: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import StandardScaler

    rows, count = pd.concat([examples, asked]), len(examples)
    inputs = pd.get_dummies(rows, columns=rows.columns.intersection(_CLASS_COLUMNS)).to_numpy(np.float32)
    inputs = StandardScaler().fit(inputs[:count]).transform(inputs).clip(-_FARTHEST, _FARTHEST)
    network = MLPClassifier(
        (64,), alpha=0.1, batch_size=1 + count // _BATCHES, learning_rate_init=0.004, max_iter=_EPOCHS, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it stops early on purpose
        network.fit(inputs[:count], kinds)
    log_chance = np.log(network.predict_proba(inputs[count:]).astype(float) + 1e-9)
    return log_chance[:, :-1] - log_chance[:, -1:]  # `SOUND` is the last


def odds_of_errors(examples: pd.DataFrame, kinds: np.ndarray, asked: pd.DataFrame) -> np.ndarray:
    """For each row of `asked`, the odds of each kind of error against a sound label. 0 where nothing teaches it."""
    from threadpoolctl import threadpool_limits

    odds, taught = np.zeros((len(asked), SOUND)), np.unique(kinds[kinds != SOUND])
    if len(asked) and len(taught) and SOUND in kinds:
        with threadpool_limits(1):  # the fits are small, and their threads stall on a busy machine
            odds[:, taught] = np.exp((_by_trees(examples, kinds, asked) + _by_network(examples, kinds, asked)) / 2)
    return odds
