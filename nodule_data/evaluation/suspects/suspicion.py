"""How far a model's out-of-sample predictions speak against each label.

A low score or a loose fit means something else for each model and each kind of defect, so no rule is fixed. Errors are
planted in a copy of the labels, and small classifiers that learn to tell them from the rest weigh the real labels.
"""

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.evaluation.suspects.classifiers import odds_of_errors
from nodule_data.evaluation.suspects.doubts import BADLY_PLACED, KINDS, MISSING, SOUND, SPURIOUS, WRONG_CLASS, doubts
from nodule_data.evaluation.suspects.evidence import Evidence, Seen, gather
from nodule_data.evaluation.suspects.planted_errors import RATE, plant

# The least and the most errors of a kind that are believed, for each label. Forgetting is the commonest slip.
_BELIEVED = {MISSING: (0.025, 0.3), SPURIOUS: (0.025, 0.05), BADLY_PLACED: (0.025, 0.05), WRONG_CLASS: (0.025, 0.1)}
_EXAMPLES, _ROUNDS = 60_000, (2, 40)  # labels shown in all; the least and the most rounds of planting
_SOUND_SHOWN = 0.3
_LABELLED = 0.4  # a prediction has its label from this IoU
_SLIPPED, _STRONG = 0.2, 0.7  # an IoU; a share of the usual score
_EVEN = 0.5
_FOLDS = 3


def _unlabelled(guesses: pd.DataFrame) -> pd.Series:
    return (guesses.taken < _LABELLED) & (guesses.in_crowd < 0.5)


def _examples(truth: Boxes, seen: Seen, classes: int, partner: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Evidence on labels and on predictions after planting, with each row's `kind`, indexed by the box behind it."""
    rng, labels, guesses = np.random.default_rng(0), [], []
    for _ in range(int(np.clip(_EXAMPLES // len(truth), *_ROUNDS))):
        planted = plant(truth, seen.sides, classes, rng)
        evidence = gather(planted.labels, seen)
        labels.append(evidence.labels.assign(kind=planted.kind).set_axis(planted.source)[~planted.labels.crowd])
        orphans = evidence.guesses.index.isin(partner[planted.deleted])
        guesses.append(evidence.guesses.assign(kind=np.where(orphans, MISSING, SOUND))[_unlabelled(evidence.guesses)])
        for rows in (labels, guesses):
            rows[-1] = rows[-1][(rows[-1].kind != SOUND) | (rng.random(len(rows[-1])) < _SOUND_SHOWN)]
    return pd.concat(labels), pd.concat(guesses)


def _chances(examples: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """Roughly the chance that each row of `asked` is a real error, with a column for each kind. It may pass 1."""
    kinds, columns = examples.kind.to_numpy(), examples[asked.columns]
    rows = pd.concat([asked, columns[kinds != SOUND]])
    odds = np.zeros((len(rows), len(KINDS)))
    # A real error is among the examples as a sound one, so no box is weighed by a classifier that saw it.
    for fold in range(_FOLDS):
        learn, weigh = examples.index % _FOLDS != fold, rows.index % _FOLDS == fold
        odds[weigh] = odds_of_errors(columns[learn], kinds[learn], rows[weigh])
    chances = np.zeros((len(asked), len(KINDS)))
    for kind in np.unique(kinds[kinds != SOUND]):
        # Planted errors for each real box that looks the same. Where those are all errors, that gives the real rate.
        ratio = odds[:, kind] * _SOUND_SHOWN / RATE * (1 if kind == MISSING else 1 - 3 * RATE)
        clearest = np.quantile(ratio[len(asked) :][kinds[kinds != SOUND] == kind], 0.75)
        chances[:, kind] = ratio[: len(asked)] * np.clip(1 / max(clearest, 1e-9), *_BELIEVED[kind])
    return chances


def weigh_labels(truth: Boxes, seen: Seen, evidence: Evidence, classes: int) -> pd.DataFrame:
    """Doubts about each label, and about each object that has none."""
    labels, guesses, partner = evidence
    label_examples, guess_examples = _examples(truth, seen, classes, np.where(labels.iou >= 0.5, partner, -1))
    labels, guesses = labels[~truth.crowd], guesses[_unlabelled(guesses)]
    chances = _chances(label_examples, labels)[:, [SPURIOUS, BADLY_PLACED, WRONG_CLASS]].T
    missing = _chances(guess_examples, guesses)[:, MISSING]
    partner = partner[labels.index]
    renamed = (partner >= 0) & (labels.found_label != labels.label).to_numpy()
    kind = SPURIOUS + np.where([np.ones_like(renamed), partner >= 0, renamed], chances, -1).argmax(0)
    # A doubted label on a strong prediction that has no other is one box in the wrong place, not two errors.
    slipped = ((labels.found_relative_score >= _STRONG) & (labels.iou >= _SLIPPED)).to_numpy() & (kind == SPURIOUS)
    kind[slipped] = BADLY_PLACED
    wrong = chances.sum(0)
    missing[guesses.index.isin(partner[(kind == BADLY_PLACED) & (wrong >= _EVEN)])] = 0
    of_labels = doubts(kind, wrong / (wrong + _EVEN), labels.index, np.where(kind == SPURIOUS, -1, partner))
    return pd.concat([of_labels, doubts(MISSING, missing / (missing + _EVEN), -1, guesses.index)])
