"""Whether a new model is shown to be no worse than the one that it is to replace.

"No clear change" does not show that, since few images never show a change. Each loss must be surely within a margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.intervals import MIN_PHOTOGRAPHS, RISK, difference
from nodule_data.evaluation.titles import LOWER_IS_BETTER, plain_title

if TYPE_CHECKING:
    import pandas as pd

MARGIN = 0.05
# All must hold, so testing several does not raise the chance of a wrong pass.
_GUARDED = ("passed_share", "recall", "f1", "map50")
# No clear loss is allowed in these. Elsewhere a small one is, such as that of INT8 or of another threshold.
_STRICT = ("passed_share", "rejected_share", "recall", "count_error", "grade_accuracy")


@dataclass(frozen=True)
class Gate:
    passed: bool
    margin: float
    reasons: tuple[str, ...]  # why not
    worse: tuple[str, ...]  # the metrics whose loss is clear and not allowed
    same_model: bool = False  # one run or model file was given twice, so it needs no evidence


def same_predictions(first: Evaluation, second: Evaluation) -> bool:
    """Whether every box and score is the same, and so are the thresholds."""

    def rows(evaluation: Evaluation) -> "pd.DataFrame":
        columns = ["sample", "label", *CORNERS, "score"]
        return evaluation.boxes.query("kind == 'prediction'")[columns].sort_values(columns, ignore_index=True)

    counts = (len(evaluation.matching.predicted) for evaluation in (first, second))
    return first.thresholds == second.thresholds and len(set(counts)) == 1 and rows(first).equals(rows(second))


def judge_gate(
    base: Evaluation, other: Evaluation, rows: "pd.DataFrame", margin: float, doubts: Sequence[str], same_model: bool
) -> Gate:
    """`rows` are those of the comparison's table, by metric."""
    losses = rows[rows.verdict == "worse"][["low", "high"]].abs().max(axis=1)
    worse = [metric for metric, loss in losses.items() if metric in _STRICT or loss > margin]
    reasons = [f"It is worse in: {', '.join(map(plain_title, worse))}."] if worse else []
    if base.photographs < MIN_PHOTOGRAPHS:
        reasons.append(f"There are too few images: a difference needs {MIN_PHOTOGRAPHS} unrelated ones at least.")
    elif not base.plates.bad.any():
        reasons.append("By these grades the data has no bad plate, so it cannot show that bad plates are caught.")
    elif not other.plates.tp.any():
        reasons.append("It finds none of the defects.")
    elif not (worse or same_model):
        reasons += filter(None, [_loss(base, other, metric, margin) for metric in _GUARDED])
        reasons += filter(None, [_rejections(base, other, margin)])
    return Gate(not (reasons or doubts), margin, (*reasons, *doubts), tuple(worse), same_model)


def _loss(base: Evaluation, other: Evaluation, metric: str, margin: float) -> str | None:
    interval = difference(base.figures[metric], other.figures[metric], RISK)
    if not interval:
        return f"There are too few images to judge {plain_title(metric)}."
    loss = interval[1] if metric in LOWER_IS_BETTER else -interval[0]
    if loss <= margin:
        return None
    return f"It may be {100 * loss:.1f} points worse in {plain_title(metric)}. The margin is {100 * margin:g}."


def _rejections(base: Evaluation, other: Evaluation, margin: float) -> str | None:
    """Test sets often hold few good plates. So the margin is for the rise as measured, and for the possible rise as a
    share of all plates.
    """
    before, after = base.figures["rejected_share"], other.figures["rejected_share"]
    if before.value is None or after.value is None:
        return None
    if (rise := after.value - before.value) > margin:
        return f"It rejects {100 * rise:.1f} more of every 100 good plates. The margin is {100 * margin:g}."
    possible = (difference(before, after, RISK) or (-1, 1))[1] * (~base.plates.bad).mean()
    if possible > margin:
        return f"It may wrongly reject {100 * possible:.1f} more of every 100 plates. The margin is {100 * margin:g}."
    return None
