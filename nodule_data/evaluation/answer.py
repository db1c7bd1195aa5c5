"""The answer in plant words, with which each report opens."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.fitness import LIMIT, PLATE_ERRORS, fitness, is_rare, over_limit
from nodule_data.evaluation.gate import Gate, same_predictions
from nodule_data.evaluation.titles import plain_title
from nodule_data.system.plurals import counted

_WHAT_HAPPENS = {"passed_share": "bad plates pass", "rejected_share": "good plates are rejected"}
_BY_LUCK = "Not shown to be fit: it fails bad plates without finding their defects."
_PLATES_FOR_LIMIT = 92  # with no error among this many, the interval ends under `LIMIT`


@dataclass(frozen=True)
class Answer:
    tone: Literal["yes", "no", "unsure"]
    headline: str
    lines: tuple[str, ...]
    next_step: str
    command: str

    def text(self) -> str:
        return "\n".join([self.headline, *(f"  {line}" for line in self.lines)])


def _plate_errors(evaluation: Evaluation) -> dict[str, tuple[str, int, int]]:
    """For each plate error: the kind of plate, how many were graded wrongly, and how many there are."""
    shares, kinds = evaluation.plates.shares(), {"passed_share": "bad", "rejected_share": "good"}
    return {name: (kind, int(shares[name][0].sum()), int(shares[name][1].sum())) for name, kind in kinds.items()}


def _none_shown(kind: str) -> str:
    return f"not measured. These images show no {kind} plate."


def _command(name: str, evaluation: Evaluation) -> str:
    source = shlex.quote(evaluation.run.folder.name) if evaluation.run else "DATA PREDICTIONS"
    line = f" --line {shlex.quote(evaluation.line.file)}" if evaluation.line and name == "evaluate" else ""
    return f"nodule-data {name} {source}{line}"


def _export_step(evaluation: Evaluation) -> tuple[str, str]:
    """With the options that make the file grade as it was scored. Only a run can be exported."""
    if not evaluation.run:
        return "", ""
    grades, card, options = evaluation.grades, evaluation.run.card, []
    if card and grades != card.grades:
        options += ["--grades", f"{grades.good},{grades.neutral}"]
        for label, (good, neutral) in grades.per_class.items():
            options += ["--grades", f"{label}={good},{neutral}"]
    if evaluation.point.recall:
        options += ["--recall", f"{evaluation.point.recall:g}"]
    return "Export it", f"{_command('export', evaluation)} {shlex.join(['--out', 'model.zip', *options])}"


def _fair_test_step(evaluation: Evaluation) -> tuple[str, str]:
    if {"val", "test"} <= set(evaluation.predicted_splits):
        return "Score it on test images, with thresholds from val", f"{_command('evaluate', evaluation)} --split test"
    step = "Score it on images that it has not learned from, with the threshold that the line will use"
    return step, "nodule-data evaluate DATA PREDICTIONS --conf THRESHOLD"


def evaluation_answer(evaluation: Evaluation) -> Answer:
    lines, scarce = [], []
    for name, (kind, wrong, count) in _plate_errors(evaluation).items():
        figure, title = evaluation.figures[name], plain_title(name).capitalize()
        low, high = figure.interval() or (0, 1)
        told = f"{wrong:,} of {count:,}. On other plates like these, expect {low:.1%} to {high:.1%}."
        lines.append(f"{title}: {told if count else _none_shown(kind)}")
        if figure.photographs < _PLATES_FOR_LIMIT:
            scarce.append(kind)
    plates, unseen = evaluation.plates, evaluation.figures["unseen_share"]
    if lucky := int((plates.bad & ~plates.passed & ~plates.seen).sum()):
        lines.append(f"Failed only through false alarms, with no defect found: {counted(lucky, 'bad plate')}.")
    if evaluation.line and evaluation.line.incomplete:
        lines.append(f"Left out, since a face is missing: {counted(evaluation.line.incomplete, 'plate')}.")
    lines.append(f"Grades: {plates.rule} A plate passes if it is graded Good.")
    lines.append(f"Fit means that both errors are under {LIMIT:.0%}, with 95% confidence.")
    review = "Look at the errors, and fix wrong labels", _command("review", evaluation)
    if over := over_limit(evaluation.figures):
        what = ", and too many ".join(_WHAT_HAPPENS[name] for name in over)
        return Answer("no", f"Not fit for the line: too many {what}.", tuple(lines), *review)
    if plates.truths.any() and not plates.bad.any():
        headline = "Not shown to be fit: these grades let every plate pass, with or without defects."
        step = "If any defect must fail a plate, score it so", f"{_command('evaluate', evaluation)} --grades 0,0"
        return Answer("unsure", headline, tuple(lines), *step)
    if lucky and (unseen.value or 0) > LIMIT:
        return Answer("unsure", _BY_LUCK, tuple(lines), *review)
    if not evaluation.is_test:
        headline = "Not shown to be fit: the model or its thresholds were fitted to these images."
        return Answer("unsure", headline, tuple(lines), *_fair_test_step(evaluation))
    if fitness(evaluation.figures, tested=True) == "yes":
        return Answer("yes", "Fit for plates like these.", tuple(lines), *_export_step(evaluation))
    if not is_rare(unseen) and all(is_rare(evaluation.figures[name]) for name in PLATE_ERRORS):
        return Answer("unsure", _BY_LUCK, tuple(lines), *review)
    if not scarce or any((evaluation.figures[name].value or 0) > LIMIT for name in PLATE_ERRORS):
        return Answer("unsure", f"Not shown to be fit: errors may be over {LIMIT:.0%}.", tuple(lines), *review)
    kinds = " and ".join(scarce)
    label = f"Add labelled {kinds} plates, until about 100{' of each' if len(scarce) > 1 else ''} are in the test"
    retrain = f"{_command('retrain', evaluation)} --add MORE --out NEXT"
    more = retrain if evaluation.run else _command("evaluate", evaluation)
    return Answer("unsure", f"Not shown to be fit: too few {kinds} plates were tested.", tuple(lines), label, more)


def comparison_answer(base: Evaluation, other: Evaluation, verdicts: Mapping[str, str], gate: Gate) -> Answer:
    lines, before = [], _plate_errors(base)
    for name, (kind, wrong, count) in _plate_errors(other).items():
        verdict = "Too few plates to tell" if verdicts[name] == "too few" else verdicts[name].capitalize()
        told = f"{wrong:,} of {count:,} with {other.name}, and {before[name][1]:,} with {base.name}. {verdict}."
        lines.append(f"{plain_title(name).capitalize()}: {told if count else _none_shown(kind)}")
    if better := [plain_title(metric) for metric, verdict in verdicts.items() if verdict == "better"]:
        lines.append(f"It is better in: {', '.join(better)}.")
    if slight := [plain_title(m) for m, verdict in verdicts.items() if verdict == "worse" and m not in gate.worse]:
        lines.append(f"It loses a little, within the margin, in: {', '.join(slight)}.")
    lines += gate.reasons
    if gate.same_model:
        lines.append("The same model was given twice, so there is nothing to compare.")
    elif same_predictions(base, other):
        lines.append("Both give the same boxes on these images. On other images they may differ.")
    if gate.passed:
        if not gate.same_model:
            lines.append(f"With 95% confidence, it loses at most {100 * gate.margin:g} points in 100.")
        return Answer("yes", f"{other.name} is no worse than {base.name}.", tuple(lines), *_export_step(other))
    if gate.worse:
        headline = f"{other.name} is {'in part ' if better else ''}worse than {base.name}."
        return Answer("no", headline, tuple(lines), "Look at its errors", _command("review", other))
    step = "Compare them on more labelled plates", "nodule-data compare OLD NEW --data DATA --gate"
    return Answer("unsure", f"{other.name} is not shown to be as good as {base.name}.", tuple(lines), *step)
