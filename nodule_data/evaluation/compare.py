"""Models side by side on the same images: paired differences, and the defects that changed hands."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.converters.predictions.names import listed
from nodule_data.dataset.geometry import same_labels
from nodule_data.evaluation.answer import Answer, comparison_answer
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.gate import MARGIN, Gate, judge_gate
from nodule_data.evaluation.intervals import RISK, Figure, Interval, Share, difference
from nodule_data.evaluation.plates import count_plates
from nodule_data.evaluation.summary import images_text, number, span, text_table
from nodule_data.evaluation.thresholds import other_thresholds
from nodule_data.evaluation.titles import (
    LOWER_IS_BETTER,
    METRICS,
    OUTLINE_METRICS,
    metric_format,
    metric_title,
    split_title,
)
from nodule_data.system.findings import NoduleError
from nodule_data.system.plurals import counted

_EXAMPLES = 5
_LUCK_DRAWS = 30
# "No clear change" would claim too much from fewer photographs, or where the interval of a share is wider.
_PLENTY, _VAGUE = 15, 0.5


@dataclass(frozen=True, eq=False)
class Comparison:
    """The first evaluation is the baseline. All hold the same images and labels, in the same order."""

    evaluations: tuple[Evaluation, ...]
    margin: float = MARGIN
    doubts: tuple[str, ...] = ()  # reasons why these figures may not be those of the line. They keep the gate shut
    repeats: frozenset[str] = frozenset()  # the names of those that are the baseline's own run or model file

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each run's figures against the baseline's. The intervals of all the differences hold together at 95%."""
        base, *others = self.evaluations
        measured = [name for name, truths in zip(base.dataset.classes, base.matching.truths, strict=True) if truths]
        classes = [f"ap50:{name}" for name in measured if len(measured) > 1]
        outlined = [other for other in others if base.outlines and not _outline_doubt(base, other)]
        metrics = {other: [*METRICS, *(OUTLINE_METRICS if other in outlined else ()), *classes] for other in others}
        tail = RISK / 2 / max(sum(base.figures[m].value is not None for own in metrics.values() for m in own), 1)
        base_luck, rows = _threshold_luck(base), []
        for other in others:
            luck, twins = _threshold_luck(other), other.name in self.repeats
            for metric in metrics[other]:
                before, after = base.figures[metric], other.figures[metric]
                interval = difference(before, after, tail, base_luck.get(metric, 0) + luck.get(metric, 0))
                interval = (0.0, 0.0) if interval and twins else interval
                verdict = _verdict(metric, before, interval)
                values = before.draws[0], after.draws[0], after.draws[0] - before.draws[0]
                rows.append((other.name, metric, *values, *(interval or (np.nan, np.nan)), verdict))
        return pd.DataFrame(
            rows, columns=["run", "metric", "baseline", "value", "difference", "low", "high", "verdict"]
        )

    def rows(self, other: Evaluation) -> pd.DataFrame:
        """One run's part of `table`, by metric."""
        return self.table[self.table.run == other.name].drop(columns="run").set_index("metric")

    @cached_property
    def gates(self) -> dict[str, Gate]:
        """For each run, whether it is shown to be no worse than the baseline."""
        base, *others = self.evaluations
        gates = {}
        for other in others:
            doubts = (*self.doubts, *_outline_doubt(base, other))
            gates[other.name] = judge_gate(
                base, other, self.rows(other), self.margin, doubts, other.name in self.repeats
            )
        return gates

    def answer(self, other: Evaluation) -> Answer:
        return comparison_answer(self.evaluations[0], other, dict(self.rows(other).verdict), self.gates[other.name])

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The defects that a run found and the baseline missed, or lost.

        `cause` is that of the miss, and `row` is the defect's place in the baseline's `boxes`.
        """
        before, *others = (evaluation.boxes[evaluation.boxes.kind == "truth"] for evaluation in self.evaluations)
        parts = []
        for evaluation, after in zip(self.evaluations[1:], others, strict=True):
            order = ["sample", "label", *CORNERS]
            # Two readings of one image may list its boxes in different orders.
            old, new = (
                t.loc[t[order].round(1).sort_values(order).index].reset_index(names="row") for t in (before, after)
            )
            for change, misser, finder in (("found", old, new), ("lost", new, old)):
                rows = misser[(misser.outcome == "fn") & (finder.outcome == "tp")]
                parts.append(rows.assign(run=evaluation.name, change=change, row=old.row[rows.index]))
        columns = ["run", "change", "image", "sample", "label", *CORNERS, "box_id", "cause", "row"]
        return pd.concat(parts, ignore_index=True)[columns]

    @property
    def notes(self) -> list[str]:
        base, *others = self.evaluations
        notes = [note for evaluation in self.evaluations for note in evaluation.notes]
        if not base.outlines:
            notes += [
                f"Only {other.name} has outline figures. See them with `evaluate`."
                for other in others
                if other.outlines
            ]
        return list(dict.fromkeys(notes))

    def summary(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        base, *others = self.evaluations
        table = self.table.astype(object).where(self.table.notna(), None)
        runs = {}
        for other in others:
            changes = self.changes[self.changes.run == other.name].drop(columns=["run", "sample", "row"])
            runs[other.name] = {
                "answer": self.answer(other).headline,
                "gate": asdict(self.gates[other.name]),
                "differences": table[table.run == other.name].drop(columns="run").set_index("metric").to_dict("index"),
                **{
                    c: changes[changes.change == c].drop(columns="change").to_dict("records") for c in ("found", "lost")
                },
            }
        scored = {"split": base.split, "images": len(base.dataset.samples), "photographs": base.photographs}
        return {"baseline": base.name, **scored, "runs": runs, "notes": self.notes}

    def cells(self, other: Evaluation) -> list[list[str]]:
        """A run's rows as people read them: figure, verdict, both values, difference and interval."""
        rows = self.rows(other).dropna(subset=["baseline", "value"], how="all")
        cells = []
        for row in rows.itertuples():
            plain, signed = (f"{{:{sign}{metric_format(row.Index)}}}" for sign in ("", "+"))
            values = number(row.baseline, plain), number(row.value, plain), number(row.difference, signed)
            interval = span(None if np.isnan(row.low) else (row.low, row.high), signed)
            cells.append([metric_title(row.Index), row.verdict, *values, interval])
        return cells

    def text(self) -> str:
        base, *others = self.evaluations
        lines = [f"Against {base.name}, on {split_title(base.split)}: {images_text(base)}"]
        for other in others:
            rows = [["", "verdict", base.name, other.name, "difference", "95% interval"], *self.cells(other)]
            changes = self.changes[self.changes.run == other.name]
            lines += ["", self.answer(other).text(), "", *text_table(rows, left=2), ""]
            for change, verb in (("found", "missed"), ("lost", "found")):
                images = changes.image[changes.change == change]
                where = f", most on {', '.join(images.value_counts().index[:_EXAMPLES])}" if len(images) else ""
                lines.append(f"{other.name} {change} {counted(len(images), 'defect')} that {base.name} {verb}{where}.")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def _outline_doubt(base: Evaluation, other: Evaluation) -> list[str]:
    """Why the baseline's outline figures cannot be set against those of `other`."""
    if not base.outlines:
        return []
    if other.matching.predicted.segmentation is None:
        return [f"{other.name} gives no outlines and {base.name} does, so it may measure areas and lengths worse."]
    if not (other.outlines and base.outlines.has_same_labels(other.outlines)):
        return ["The two were scored on different outlines. Give --data, to score both on the current labels."]
    return []


def _verdict(metric: str, figure: Figure, interval: Interval | None) -> str:
    if not interval:
        return "too few"
    low, high = interval
    if low > 0 or high < 0:
        return "better" if (low > 0) != (metric in LOWER_IS_BETTER) else "worse"
    vague = figure.photographs < _PLENTY or (isinstance(figure, Share) and high - low > _VAGUE)
    return "too few" if vague and low < high else "no clear change"


def _threshold_luck(evaluation: Evaluation) -> dict[str, float]:
    """The variance that each figure owes to the choice of thresholds. Equal models get different ones by chance."""
    outcomes = [
        count_plates(evaluation.dataset, evaluation.matching, thresholds, evaluation.grades).values
        for thresholds in other_thresholds(evaluation.point, _LUCK_DRAWS)
    ]
    return dict(pd.DataFrame(outcomes, dtype=float).var().fillna(0))


def compare_evaluations(
    evaluations: Sequence[Evaluation], margin: float = MARGIN, doubts: Sequence[str] = (), repeats: Collection[int] = ()
) -> Comparison:
    """Compare evaluations on the same images and labels with the first, and by its grades.

    `repeats` are the positions of those that come from the same run or model file as the first.
    """
    learned = {name for evaluation in evaluations for name in evaluation.left_out}
    evaluations = [evaluation.without(learned) for evaluation in evaluations]
    names = [evaluation.name for evaluation in evaluations]
    base, *others = (
        replace(evaluation, name=f"{evaluation.name} ({place})") if names.count(evaluation.name) > 1 else evaluation
        for place, evaluation in enumerate(evaluations, 1)
    )
    other_rules = [
        f"{other.name} has other grades than {base.name}, and is scored by those of {base.name}. "
        "Give --grades with the limits that the line will use."
        for other in others
        if other.grades != base.grades
    ]
    repeated = frozenset(other.name for place, other in enumerate(others, 1) if place in repeats)
    return Comparison((base, *(_aligned(base, other) for other in others)), margin, (*doubts, *other_rules), repeated)


def _named_alike(base: Evaluation, other: Evaluation) -> Evaluation:
    """`other`, with the baseline's names for images that were renamed between the two."""
    if {s.name for s in base.dataset.samples} == {s.name for s in other.dataset.samples}:
        return other
    names: dict[object, str] = {
        (s.origin.digest, s.origin.transform): s.name for s in base.dataset.samples if s.origin.digest
    }
    samples = tuple(
        msgspec.structs.replace(s, name=names.get((s.origin.digest, s.origin.transform), s.name))
        for s in other.dataset.samples
    )
    distinct = len({sample.name for sample in samples}) == len(samples)
    return replace(other, dataset=msgspec.structs.replace(other.dataset, samples=samples)) if distinct else other


def _aligned(base: Evaluation, other: Evaluation) -> Evaluation:
    """`other` with the baseline's images, in their order, so that both are resampled alike."""
    other = _named_alike(base, other)
    ours, theirs = ({sample.name: sample for sample in e.dataset.samples} for e in (base, other))
    both = f"{base.name} and {other.name}"
    resized = {
        n for n in ours.keys() & theirs.keys() if (ours[n].width, ours[n].height) != (theirs[n].width, theirs[n].height)
    }
    if odd := sorted(ours.keys() ^ theirs.keys() | resized):
        raise NoduleError(
            f"{both} were scored on different images ({len(odd):,} not in both: {listed(odd)}), so their figures "
            "cannot be compared. Give --data, to score both on one dataset."
        )
    if changed := [name for name, sample in ours.items() if not same_labels(sample.boxes, theirs[name].boxes)]:
        raise NoduleError(
            f"{both} were scored on different labels, on {listed(changed)}. "
            "Give --data, to score both on the current labels. `retrain` does that too."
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
    samples = tuple(msgspec.structs.replace(theirs[name], origin=s.origin, group=s.group) for name, s in ours.items())
    dataset = msgspec.structs.replace(other.dataset, samples=samples)
    return replace(other, dataset=dataset, matching=matching, grades=base.grades)
