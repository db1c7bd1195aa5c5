"""A run's `metrics.json` and `report.html`."""

from typing import Any

import msgspec

from nodule_data.evaluation.evaluate import default_split, evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.held_files import side_file
from nodule_data.system.output import write_file

_NOT_WRITTEN = "It is not written. `nodule-data evaluate` gives the same figures."


def score_run(run: Run) -> dict[str, Evaluation]:
    """Write a run's `metrics.json` and `report.html` from its stored predictions."""
    from nodule_data.evaluation.report.evaluation_page import write_report

    evaluations = evaluate_splits(run)
    with side_file(_NOT_WRITTEN):
        write_file(run.folder / "metrics.json", msgspec.json.format(msgspec.json.encode(metrics_of(evaluations))))
    with side_file(_NOT_WRITTEN):
        write_report(evaluations.get(default_split(list(evaluations))) or evaluate(run), run.folder / "report.html")
    return evaluations


def evaluate_splits(run: Run) -> dict[str, Evaluation]:
    return {split: evaluate(run, split=split) for split in run.scored_splits}


def metrics_of(evaluations: dict[str, Evaluation]) -> dict[str, Any]:
    """What `metrics.json` holds."""
    summaries = {split: evaluation.summary() for split, evaluation in evaluations.items()}
    return {"kind": "metrics", "format_version": records.FORMAT_VERSION, **summaries}
