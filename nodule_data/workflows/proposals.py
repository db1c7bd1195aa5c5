"""Where `annotate` gets its suggestions and its order: a run, a model, or the checks of `audit`."""

import logging
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodule_data.annotation.suggestions import Proposals, from_predictions, from_suspects
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.workflows.models import open_model
from nodule_data.workflows.selection import Selection

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def _wanted(suspects: "pd.DataFrame", selection: Selection) -> Proposals:
    from nodule_data.evaluation.suspects.doubts import KINDS, LIKELY

    if unknown := set(selection.kinds or ()) - set(KINDS):
        raise NoduleError(f"--kind {min(unknown)}: give one of {', '.join(KINDS)}.")
    likely = suspects.suspicion >= (LIKELY if selection.suspicion is None else selection.suspicion)
    return from_suspects(suspects[likely & suspects.kind.isin(selection.kinds or list(KINDS))])


def from_run(run: Run, selection: Selection) -> Proposals:
    """The run's suspect labels. With none stored, its model checks train, and suggests nothing elsewhere."""
    from nodule_data.evaluation.evaluate import evaluate
    from nodule_data.evaluation.suspects.ranking import load_suspects, rank_suspects
    from nodule_data.inference.samples import predict_samples
    from nodule_data.workflows.suspect_folds import without_flips

    if (suspects := load_suspects(run)) is not None:
        return _wanted(suspects, selection)
    log.info("The model has learned these labels, so it misses some errors. `nodule-data suspects` finds more.")
    train = without_flips(run.dataset.subset("train"))
    proposals = _wanted(rank_suspects(train, predict_samples(open_model(run), train.samples)), selection)
    # After the suspects come the held-out images with the most errors.
    for split in (split for split in run.scored_splits if split != "train"):
        for row in evaluate(run, split=split).images.to_dict("records"):
            if errors := row["fp"] + row["fn"]:
                proposals.urgency.setdefault(row["image"], -1 / errors)
    return proposals


def from_model(
    model: StrPath | Run,
    dataset: Dataset,
    chosen: list[Sample] | None,
    selection: Selection,
) -> tuple[Dataset, Proposals]:
    """Pre-labels for unlabelled images. Labelled ones are checked if they were chosen, or if there are no others."""
    from nodule_data.evaluation.suspects.ranking import rank_suspects
    from nodule_data.inference.samples import predict_samples

    detector = open_model(model)
    card = detector.card
    samples = chosen or [sample for sample in dataset.samples if not sample.labelled] or list(dataset.samples)
    classes = tuple(dict.fromkeys(dataset.classes + card.classes))
    dataset = replace(dataset, classes=classes, intensity=dataset.intensity or card.intensity)
    predictions = predict_samples(detector, samples)
    bare = [sample.name for sample in samples if not sample.labelled]
    new = from_predictions(
        predictions[predictions.image.isin(bare)], dict(zip(card.classes, card.thresholds(), strict=True))
    )
    suggestions, urgency = new.suggestions, dict.fromkeys(bare, 0.0) | new.urgency
    if len(bare) < len(samples):
        suspects = rank_suspects(replace(dataset, samples=tuple(samples)), predictions)
        old = _wanted(suspects, selection)
        suggestions, urgency = suggestions | old.suggestions, urgency | old.urgency
    return dataset, Proposals(suggestions, urgency)


def from_checks(dataset: Dataset) -> Proposals:
    """With no model, the worst images are those with the most warnings."""
    from nodule_data.curation.audit.checks import label_findings

    samples, findings = dataset.by_finding(), (*dataset.findings, *label_findings(dataset))
    warnings = Counter(samples[f.file].name for f in findings if f.severity != "info" and f.file in samples)
    return Proposals({}, {sample.name: warnings[sample.name] for sample in dataset.samples})
