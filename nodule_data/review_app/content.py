"""Gather what a review shows: the data, each model's outcomes, the suggestions and the audit's findings."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
from msgspec.structs import replace

from nodule_data.converters.predictions.frame import to_frame
from nodule_data.converters.predictions.segmentations import encode_segmentation
from nodule_data.converters.read import read_dataset
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.suspects.ranking import load_suspects
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Content:
    dataset: Dataset  # every split, scored or not
    evaluations: Sequence[Evaluation]  # none, one, or two on the same labels
    suspects: pd.DataFrame | None
    findings: dict[str, list[Finding]]  # by sample name

    def signature(self, files: Sequence[str]) -> str:
        """Changes whenever anything that the App shows would."""
        settings = [(evaluation.iou, evaluation.name) for evaluation in self.evaluations]
        digest = hashlib.sha256(msgspec.msgpack.encode((self.dataset, self.findings, files, settings), enc_hook=tuple))
        frames = [frame for evaluation in self.evaluations for frame in (evaluation.boxes, evaluation.images)]
        for frame in frames if self.suspects is None else (*frames, self.suspects.astype(str)):
            digest.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
        for evaluation in self.evaluations:
            for segmentation in filter(None, evaluation.matching.predicted.segmentations):
                digest.update(msgspec.msgpack.encode(encode_segmentation(segmentation)))
        return digest.hexdigest()


def gather(
    source: StrPath | Run | Dataset,
    predictions: StrPath | pd.DataFrame | None,
    against: StrPath | Run | None,
    audit: bool | None,
    options: ReadOptions | None,
    **scoring: Any,
) -> Content:
    run = source if isinstance(source, Run) else None
    if not isinstance(source, Run | Dataset) and is_run(source):
        run = Run.open(source)
    dataset = run.dataset if run else read_dataset(source, options)  # type: ignore[arg-type]
    evaluations = []
    if run or predictions is not None:
        evaluations.append(evaluate(run or dataset, predictions, options=options, **scoring))
    elif scoring["split"] not in (None, "all"):
        dataset = dataset.subset(scoring["split"])
    if against is not None:
        other = against if isinstance(against, Run) else Run.open(against)
        if not evaluations:
            raise NoduleError(f"{other.folder}: there is nothing to compare it with. Give two runs, or one run alone.")
        evaluations.append(_on_same_labels(other, evaluations[0], scoring))
    suspects = load_suspects(run) if run else None
    if suspects is not None:
        suspects = suspects[suspects["likely"]]
    return Content(dataset, evaluations, suspects, _findings(dataset, not evaluations if audit is None else audit))


def _on_same_labels(run: Run, first: Evaluation, scoring: dict[str, Any]) -> Evaluation:
    own = evaluate(run, **scoring)
    ours, theirs = ({s.name: s.boxes for s in evaluation.dataset.samples} for evaluation in (first, own))
    if differing := ours.keys() ^ theirs.keys():
        raise NoduleError(
            f"{run.folder}: was scored on other images than {first.name} ({len(differing):,} differ, such as "
            f"{min(differing)}). Review each run by itself."
        )
    if list(ours.items()) == list(theirs.items()):
        return own
    log.info("The two runs' labels differ. Both are scored on those of %s.", first.name)
    found = to_frame(own.matching.predicted, [sample.name for sample in own.dataset.samples], own.dataset.classes)
    classes = tuple(dict.fromkeys(first.dataset.classes + own.dataset.classes))
    thresholds = first.thresholds | own.thresholds
    return evaluate(replace(first.dataset, classes=classes), found, split="all", conf=thresholds, iou=own.iou)


def _findings(dataset: Dataset, read_pixels: bool) -> dict[str, list[Finding]]:
    from nodule_data.curation.audit.audit import audit
    from nodule_data.curation.audit.checks import label_findings

    found = audit(dataset).findings if read_pixels else (*dataset.findings, *label_findings(dataset))
    samples = dataset.by_finding()
    findings = defaultdict(list)
    for finding in dict.fromkeys(found):
        if finding.file in samples and finding.severity != "info":
            findings[samples[finding.file].name].append(finding)
    return dict(findings)
