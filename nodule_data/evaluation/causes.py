"""An outcome for every box at the operating point, a cause for every error, and the AP that each cause costs.

hotcoco's TIDE gives totals over all scores only: it names no box, and knows no threshold or merged neighbours.
"""

from dataclasses import dataclass

import numpy as np
from hotcoco.metrics import average_precision

from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.overlap import Pairs, best_of, one_to_one, shared_area

FN_CAUSES = {
    "never_seen": "Never seen",
    "below_threshold": "Seen below the threshold",
    "badly_placed": "Badly placed",
    "wrong_class": "Wrong class",
    "merged": "Merged with a neighbour",
}
FP_CAUSES = {
    "background": "Background",
    "duplicate": "Duplicate",
    "badly_placed": "Badly placed",
    "wrong_class": "Wrong class",
}
OUTCOMES = ("tp", "fp", "fn", "below", "ignored")
CAUSES = ("", *{**FN_CAUSES, **FP_CAUSES})
TP, FP, FN, BELOW, IGNORED = range(len(OUTCOMES))

NEAR_IOU = 0.1  # less overlap than this is no attempt at that defect
COVERED = 0.5  # a box holds a defect when it covers this much of it


@dataclass(frozen=True)
class Verdicts:
    """For the truths or for the predictions: positions in `OUTCOMES` and `CAUSES`, and a row of the other side."""

    outcome: np.ndarray
    cause: np.ndarray
    partner: np.ndarray
    iou: np.ndarray

    @classmethod
    def blank(cls, outcome: np.ndarray) -> "Verdicts":
        return cls(outcome, np.zeros(len(outcome), int), np.full(len(outcome), -1), np.zeros(len(outcome)))

    def because(self, cause: str) -> np.ndarray:
        return self.cause == CAUSES.index(cause)

    def explain(self, outcome: int, cause: str, pairs: Pairs) -> None:
        """Give `cause` to each first row of `pairs` that has `outcome` and no partner yet."""
        pairs = pairs.where((self.outcome[pairs.first] == outcome) & (self.partner[pairs.first] < 0))
        rows, partners, ious = pairs.where(best_of(pairs.first, pairs.iou))
        self.cause[rows], self.partner[rows], self.iou[rows] = CAUSES.index(cause), partners, ious


def _swap(pairs: Pairs) -> Pairs:
    return Pairs(pairs.second, pairs.first, pairs.iou)


def judge_boxes(matching: Matching, thresholds: np.ndarray) -> tuple[Verdicts, Verdicts]:
    """Verdicts for the truths and for the predictions. Where several causes fit, the first below wins."""
    truth, predicted = matching.truth, matching.predicted
    kept = matching.kept(thresholds)
    right, wrong = matching.judge(matching.taken)
    guesses = Verdicts.blank(np.select([~kept, right, wrong], [BELOW, TP, FP], IGNORED))
    labels = Verdicts.blank(np.where(truth.crowd, IGNORED, FN))
    labels.outcome[matching.taken[kept & right]] = TP

    pairs = matching.pairs.where(~truth.crowd[matching.pairs.second])
    matched = pairs.where(matching.taken[pairs.first] == pairs.second)
    guesses.explain(TP, "", matched)
    labels.explain(TP, "", _swap(matched))

    near = pairs.where(~(kept & right)[pairs.first] & (pairs.iou >= NEAR_IOU) | (pairs.iou >= matching.iou))
    pairs = pairs.where(kept[pairs.first])
    alike = predicted.label[pairs.first] == truth.label[pairs.second]
    same, misnamed = pairs.where(alike), pairs.where(~alike & (pairs.iou >= matching.iou))
    swapped = misnamed.where(wrong[misnamed.first] & (labels.outcome[misnamed.second] == FN))
    swapped = one_to_one(swapped, swapped.iou)
    guesses.explain(FP, "wrong_class", swapped)
    guesses.explain(FP, "duplicate", same.where(same.iou >= matching.iou))
    guesses.explain(FP, "wrong_class", misnamed)
    guesses.explain(FP, "badly_placed", same.where(same.iou >= NEAR_IOU))
    guesses.cause[(guesses.outcome == FP) & (guesses.partner < 0)] = CAUSES.index("background")

    held = same.where(shared_area(predicted, truth, same) >= COVERED * truth.area[same.second])
    merged = held.where(np.bincount(held.first, minlength=len(predicted))[held.first] > 1)
    misplaced = guesses.because("badly_placed")
    labels.explain(FN, "wrong_class", _swap(swapped))
    labels.explain(FN, "merged", _swap(merged.where(misplaced[merged.first])))
    aimed = misplaced[same.first] & (guesses.partner[same.first] == same.second)
    labels.explain(FN, "badly_placed", _swap(same.where(aimed)))
    labels.explain(FN, "below_threshold", _swap(matched))
    labels.explain(FN, "merged", _swap(merged))
    # What is left is explained by a box of any score.
    alike, fits = predicted.label[near.first] == truth.label[near.second], near.iou >= matching.iou
    labels.explain(FN, "merged", _swap(near.where(alike & fits)))  # its box went to an overlapping label
    labels.explain(FN, "badly_placed", _swap(near.where(alike)))
    labels.explain(FN, "wrong_class", _swap(near.where(fits)))
    labels.cause[(labels.outcome == FN) & (labels.partner < 0)] = CAUSES.index("never_seen")
    return labels, guesses


def ap_gains(
    matching: Matching, thresholds: np.ndarray, labels: Verdicts, guesses: Verdicts
) -> dict[str, dict[str, float]]:
    """The mAP, at the matching's IoU, that mending one cause alone would add.

    A mended false positive is gone. A mended miss has a right box: its false positive put right, else a new one that
    just passes the threshold.
    """
    truth, score = matching.truth, matching.predicted.score
    right, wrong = matching.judge(matching.taken)
    measured = np.flatnonzero(matching.truths)
    # Wrong boxes after a class's last right one cost nothing, and they are most of the boxes.
    ranked = {}
    for label in measured:
        rows = matching.class_rows[label]
        lowest = min(score[rows[right[rows]]].min(initial=1), thresholds[label])
        ranked[label] = rows[(score[rows] >= lowest) & (right | wrong)[rows]]

    def mean_ap(dropped: np.ndarray, new_labels: np.ndarray, new_scores: np.ndarray) -> float:
        total = 0.0
        for label in measured:
            rows, added = ranked[label][~dropped[ranked[label]]], new_scores[new_labels == label]
            hits = np.append(np.ones(len(added), bool), right[rows])
            total += average_precision(np.append(added, score[rows]), hits, int(matching.truths[label]))
        return total / max(len(measured), 1)

    nothing = np.empty(0)
    base = mean_ap(np.zeros(len(score), bool), nothing, nothing)
    gains: dict[str, dict[str, float]] = {"fn": {}, "fp": {}}
    for cause in FN_CAUSES:
        missed = labels.because(cause)
        partner, label = labels.partner[missed], truth.label[missed]
        mended = np.append(guesses.outcome == FP, False)[partner]
        dropped = np.append(missed, False)[matching.taken]  # weak boxes on these would now be duplicates
        dropped[partner[mended]] = True
        scores = np.maximum(np.where(mended, np.append(score, 0)[partner], 0), thresholds[label])
        gains["fn"][cause] = max(mean_ap(dropped, label, scores) - base, 0.0)
    for cause in FP_CAUSES:
        gains["fp"][cause] = mean_ap(guesses.because(cause), nothing, nothing) - base
    return gains
