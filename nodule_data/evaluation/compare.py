"""Models side by side on the same images: paired differences, and the defects that changed hands."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.converters.predictions.names import listed
from nodule_data.dataset.model import Sample
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.summary import number, span, text_table
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

METRICS = {
    "map50": "mAP@0.5",
    "map": "mAP@0.5:0.95",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "count_error": "count error",
    "grade_accuracy": "grades right",
}
_LOWER_IS_BETTER = {"count_error"}
_SAME_PLACE = 0.05  # pixels: a format's rounding is no change of label
_EXAMPLES = 5


def metric_title(metric: str) -> str:
    return METRICS.get(metric) or f"AP@0.5 {metric.partition(':')[2]}"


@dataclass(frozen=True, eq=False)
class Comparison:
    """The first evaluation is the baseline. All hold the same images and labels, in the same order."""

    evaluations: tuple[Evaluation, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each run's figures against the baseline's, with the 95% interval of the paired difference."""
        base, *others = self.evaluations
        measured = [name for name, truths in zip(base.dataset.classes, base.matching.truths, strict=True) if truths]
        metrics = [*METRICS, *(f"ap50:{name}" for name in measured if len(measured) > 1)]
        rows = []
        for other in others:
            for metric in metrics:
                before, after = base.draws[metric], other.draws[metric]
                low, high = base.interval(after - before) or (np.nan, np.nan)
                rose = "worse" if metric in _LOWER_IS_BETTER else "better"
                fell = "better" if metric in _LOWER_IS_BETTER else "worse"
                verdict = rose if low > 0 else fell if high < 0 else "no clear change"
                rows.append((other.name, metric, before[0], after[0], after[0] - before[0], low, high, verdict))
        return pd.DataFrame(
            rows, columns=["run", "metric", "baseline", "value", "difference", "low", "high", "verdict"]
        )

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The defects that a run found and the baseline missed, or lost. `cause` is that of the miss."""
        before, *others = (evaluation.boxes[evaluation.boxes.kind == "truth"] for evaluation in self.evaluations)
        parts = []
        for evaluation, after in zip(self.evaluations[1:], others, strict=True):
            order = ["sample", "label", *CORNERS]
            # Two readings of one image may list its boxes in different orders.
            old, new = (
                t.loc[t[order].round(1).sort_values(order).index].reset_index(drop=True) for t in (before, after)
            )
            for change, misser, finder in (("found", old, new), ("lost", new, old)):
                rows = misser[(misser.outcome == "fn") & (finder.outcome == "tp")]
                parts.append(rows.assign(run=evaluation.name, change=change))
        columns = ["run", "change", "image", "sample", "label", *CORNERS, "box_id", "cause"]
        return pd.concat(parts, ignore_index=True)[columns]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for evaluation in self.evaluations for note in evaluation.point.notes))

    def summary(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        base, *others = self.evaluations
        table = self.table.astype(object).where(self.table.notna(), None)
        runs = {}
        for other in others:
            changes = self.changes[self.changes.run == other.name].drop(columns=["run", "sample"])
            runs[other.name] = {
                "differences": table[table.run == other.name].drop(columns="run").set_index("metric").to_dict("index"),
                **{
                    c: changes[changes.change == c].drop(columns="change").to_dict("records") for c in ("found", "lost")
                },
            }
        images = len(base.dataset.samples)
        return {"baseline": base.name, "split": base.split, "images": images, "runs": runs, "notes": self.notes}

    def text(self) -> str:
        base, *others = self.evaluations
        lines = [f"Against {base.name}, on {base.split}: {len(base.dataset.samples):,} images"]
        for other in others:
            rows = [["", base.name, other.name, "difference", "95% interval", ""]]
            for row in self.table[self.table.run == other.name].itertuples():
                interval = span(None if np.isnan(row.low) else (row.low, row.high), "{:+.3f}")
                values = number(row.baseline), number(row.value), number(row.difference, "{:+.3f}")
                rows.append([metric_title(row.metric), *values, interval, row.verdict])
            changes = self.changes[self.changes.run == other.name]
            lines += ["", *text_table(rows), ""]
            for change, verb in (("found", "missed"), ("lost", "found")):
                images = changes.image[changes.change == change]
                where = f", most on {', '.join(images.value_counts().index[:_EXAMPLES])}" if len(images) else ""
                lines.append(f"{other.name} {change} {len(images):,} defects that {base.name} {verb}{where}.")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def compare(
    sources: Sequence[StrPath | Run | Evaluation],
    split: str | None = None,
    conf: float | Mapping[str, float] | None = None,
    iou: float = 0.5,
    recall: float | None = None,
) -> Comparison:
    """Compare runs or evaluations with the first. Each run has its own thresholds, chosen on val."""
    if isinstance(sources, str | os.PathLike) or len(sources) < 2:
        raise NoduleError("Give two or more runs to compare. The first is the baseline.")
    evaluations = [s if isinstance(s, Evaluation) else evaluate(s, None, split, conf, iou, recall) for s in sources]
    names = [evaluation.name for evaluation in evaluations]
    base, *others = (
        replace(evaluation, name=f"{evaluation.name} ({place})") if names.count(evaluation.name) > 1 else evaluation
        for place, evaluation in enumerate(evaluations, 1)
    )
    return Comparison((base, *(_aligned(base, other) for other in others)))


def _same_labels(first: Sample, second: Sample) -> bool:
    if len(first.boxes) != len(second.boxes):
        return False
    if first.boxes == second.boxes:
        return True
    a, b = (sorted(s.boxes, key=lambda box: (box.label, *np.round(box.xyxy, 1))) for s in (first, second))
    return all(
        (p.label, p.crowd) == (q.label, q.crowd) and np.allclose(p.xyxy, q.xyxy, 0, _SAME_PLACE)
        for p, q in zip(a, b, strict=True)
    )


def _aligned(base: Evaluation, other: Evaluation) -> Evaluation:
    """`other` with the baseline's images, in their order, so that both are resampled alike."""
    ours, theirs = ({sample.name: sample for sample in e.dataset.samples} for e in (base, other))
    both = f"{base.name} and {other.name}"
    resized = {
        n for n in ours.keys() & theirs.keys() if (ours[n].width, ours[n].height) != (theirs[n].width, theirs[n].height)
    }
    if odd := sorted(ours.keys() ^ theirs.keys() | resized):
        raise NoduleError(
            f"{both} were scored on different images ({len(odd):,} not in both: {listed(odd)}), so their figures "
            "cannot be compared. Train both on one folder made by `split`."
        )
    if changed := [name for name, sample in ours.items() if not _same_labels(sample, theirs[name])]:
        raise NoduleError(
            f"{both} were scored on different labels, on {listed(changed)}. "
            "Score both on the current labels: `retrain` does, and so does `evaluate DATA PREDICTIONS`."
        )
    if base.iou != other.iou:
        raise NoduleError(f"{both} were scored at different IoUs. Evaluate both with the same one.")
    if other.dataset.samples == base.dataset.samples and other.grades == base.grades:
        return other
    position = {name: place for place, name in enumerate(ours)}
    moved = np.array([position[name] for name in theirs])
    truth, predicted = (replace(b, image=moved[b.image]) for b in (other.matching.truth, other.matching.predicted))
    matching = replace(
        other.matching, truth=truth[np.argsort(truth.image, kind="stable")], predicted=predicted.ranked()
    )
    samples = tuple(msgspec.structs.replace(theirs[name], origin=sample.origin) for name, sample in ours.items())
    dataset = msgspec.structs.replace(other.dataset, samples=samples)
    return replace(other, dataset=dataset, matching=matching, grades=base.grades)
