"""A run's `metrics.json` and `report.html`."""

import msgspec

from nodule_data.evaluation.evaluate import default_split, evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.output import write_file


def score_run(run: Run) -> dict[str, Evaluation]:
    """Write a run's `metrics.json` and `report.html` from its stored predictions."""
    from nodule_data.evaluation.report.evaluation_page import write_report

    evaluations = {split: evaluate(run, split=split) for split in run.scored_splits}
    metrics = {split: evaluation.summary() for split, evaluation in evaluations.items()}
    encoded = msgspec.json.encode({"kind": "metrics", "format_version": records.FORMAT_VERSION, **metrics})
    write_file(run.folder / "metrics.json", msgspec.json.format(encoded))
    write_report(evaluations.get(default_split(list(evaluations))) or evaluate(run), run.folder / "report.html")
    return evaluations
