"""`annotate`: a Labelme folder of the images that most need a person's eye, with the model's suggestions."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.fix_folder import is_fix_folder, write_folder
from nodule_data.annotation.labelme_process import labelme_command, open_labelme
from nodule_data.annotation.originals import read_originals, refreshed
from nodule_data.annotation.suggestions import Proposals, Suggestion, from_predictions, from_suspects
from nodule_data.converters.read import Data, read_dataset
from nodule_data.converters.tree import open_tree
from nodule_data.dataset.geometry import same_box
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath, check_destination
from nodule_data.system.screen import has_screen

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Sending(Struct, frozen=True):
    """What `annotate --json` prints."""

    folder: str
    images: int
    boxes: int
    suggestions: int
    files: dict[str, str]  # each Labelme file's image, by its name in the data; the worst first
    findings: tuple[Finding, ...] = ()

    def text(self) -> str:
        lines = [
            f"{self.folder}: {self.images:,} images with {self.boxes:,} labels and {self.suggestions:,} suggestions."
        ]
        if self.suggestions:
            lines.append("A suggestion's name starts with '?'. To accept one, press Ctrl+E on it and tick 'accept'.")
        return "\n".join([*lines, "When you are done, run `nodule-data apply` on that folder."])


def annotate(
    source: Data | Run,
    out: StrPath,
    *,
    model: StrPath | Run | None = None,
    images: Sequence[str] | None = None,
    tag: str | None = None,
    view: str | None = None,
    limit: int | None = None,
    suspicion: float | None = None,
    kinds: Sequence[str] | None = None,
    app: bool = True,
    ready: Callable[[Sending], None] | None = None,
    overwrite: bool = False,
    options: ReadOptions | None = None,
) -> Sending:
    """Write the folder and, with `app`, open it in Labelme until that is closed. `ready` is called in between.

    A run gives its suspect labels, from `suspicion` up, of all `kinds` or some. A dataset gives all of its images;
    with `model`, its unlabelled ones, pre-labelled. `images`, or a `tag` or `view` in the App, choose images instead.
    """
    if app:
        labelme_command()
    if limit is not None and limit < 1:
        raise NoduleError(f"--limit {limit}: give a number from 1.")
    check_destination(out, overwrite, applied=True)
    _check_applied(out)
    run = _as_run(source)
    if run and model:
        raise NoduleError(f"{run.folder}: is a run. With --model, give the folder of images to pre-label.")
    dataset = run.dataset if run else _read(source, options or ReadOptions())  # type: ignore[arg-type]
    chosen = _chosen(source, dataset, images, tag, view)
    if run:
        proposals = _from_run(run, suspicion, kinds)
    elif model:
        dataset, proposals = _from_model(model, dataset, chosen, suspicion, kinds)
    else:
        proposals = _from_checks(dataset)
    if chosen is None:
        wanted = (sample for sample in dataset.samples if sample.name in proposals.urgency)
        chosen = sorted(wanted, key=lambda sample: -proposals.urgency[sample.name])
    dataset, current = _current(dataset, chosen, read_again=run is not None or isinstance(source, Dataset))
    pages = [(now, _still_open(proposals.suggestions.get(now.name, []), then, now)) for then, now in current]
    if run and images is None and tag is None and view is None:  # leave out what an earlier apply has settled
        pages = [(sample, left) for sample, left in pages if left or sample.name not in proposals.suggestions]
    if not (pages := pages[:limit]):
        raise NoduleError("No label looks wrong, so there is nothing to send. Lower --suspicion, or name --image.")
    names = [sample.name for sample, _ in pages]
    sent = write_folder(out, dataset, pages, bool(run or model) or names != sorted(names), overwrite)
    findings = () if run else dataset.findings
    if app and not has_screen():
        app, message = False, "there is no screen here. Open the folder in Labelme on a machine that has one."
        findings = (*findings, Finding("no-screen", "warning", str(out), message))
    result = Sending(
        str(out),
        len(pages),
        sum(len(sample.boxes) for sample, _ in pages),
        sum(len(suggestions) for _, suggestions in pages),
        {page.file: page.sample.name for page in sent.pages},
        findings,
    )
    if ready:
        ready(result)
    if app:
        open_labelme(Path(out), sent)
    return result


def _as_run(source: Data | Run) -> Run | None:
    if isinstance(source, str | PathLike) and is_run(source):
        return Run.open(source)
    return source if isinstance(source, Run) else None


def _check_applied(out: StrPath) -> None:
    """`--overwrite` must not cost a reviewer's work."""
    if not is_fix_folder(out):
        return
    from nodule_data.annotation.journal import recover
    from nodule_data.annotation.plan import unapplied
    from nodule_data.annotation.returned import folder_edits
    from nodule_data.workflows.apply import FOLDER_STORE

    store = Path(out).resolve() / FOLDER_STORE
    recover(store)
    if pending := unapplied(folder_edits(out), store)[0]:
        raise NoduleError(
            f"{out}: holds fixes to {len(pending):,} images that were not applied. Run `nodule-data apply` on it, "
            "choose another folder, or delete this one."
        )


def _read(data: Data, options: ReadOptions) -> Dataset:
    """With its unlabelled images. A folder of nothing but images will get Labelme files."""
    if options.unlabelled == "skip":
        options = replace(options, unlabelled="keep")
    if options.format is None and isinstance(data, str | PathLike):
        tree = open_tree(data)
        notes = (path for kind in (".json", ".xml", ".txt") for path in tree.others[kind])
        if tree.images and not tree.only and not any(notes):
            options = replace(options, format="labelme")
    dataset = read_dataset(data, options)
    if dataset.format != "yolo" or options.unlabelled == "good":
        return dataset
    # By YOLO's rule an image without a file is good, but nobody has said so.
    samples = (replace(sample, labelled=bool(sample.origin.annotation or sample.boxes)) for sample in dataset.samples)
    return replace(dataset, samples=tuple(samples))


def _chosen(
    source: Data | Run, dataset: Dataset, images: Sequence[str] | None, tag: str | None, view: str | None
) -> list[Sample] | None:
    if tag is not None or view is not None:
        from nodule_data.review_app.verdicts import selected_images

        images = [*(images or ()), *selected_images(source, tag, view)]  # type: ignore[arg-type]
        if not images:
            raise NoduleError(f"The view '{view}' has no such images. Choose another view or tag.")
    if images is None:
        return None
    from nodule_data.converters.tree import image_stem

    by_name = {sample.name: [sample] for sample in dataset.samples}
    by_stem: dict[str, list[Sample]] = {}
    for sample in dataset.samples:
        by_stem.setdefault(image_stem(sample.name), []).append(sample)
    chosen = {}
    for name in images:
        found = by_name.get(name.replace("\\", "/")) or by_stem.get(image_stem(name), [])
        if len(found) != 1:
            known = ", ".join(sample.name for sample in (found or dataset.samples)[:3])
            raise NoduleError(
                f"{name}: {'several images have' if found else 'no image has'} that name. Write it as: {known}"
            )
        chosen[found[0].name] = found[0]
    return list(chosen.values())


def _wanted(suspects: "pd.DataFrame", suspicion: float | None, kinds: Sequence[str] | None) -> Proposals:
    from nodule_data.evaluation.suspects.ranking import KINDS, LIKELY

    if unknown := set(kinds or ()) - set(KINDS):
        raise NoduleError(f"--kind {min(unknown)}: give one of {', '.join(KINDS)}.")
    likely = suspects.suspicion >= (LIKELY if suspicion is None else suspicion)
    return from_suspects(suspects[likely & suspects.kind.isin(kinds or list(KINDS))])


def _from_run(run: Run, suspicion: float | None, kinds: Sequence[str] | None) -> Proposals:
    from nodule_data.evaluation.evaluate import evaluate
    from nodule_data.evaluation.suspects.ranking import load_suspects, rank_suspects

    if (suspects := load_suspects(run)) is not None:
        return _wanted(suspects, suspicion, kinds)
    splits = [split for split in run.scored_splits if split != "train"]
    if not splits:
        raise NoduleError(f"{run.folder}: has no predictions. Run `nodule-data suspects` on it first.")
    log.info("Only %s can be checked. Run `nodule-data suspects` first to check train too.", " and ".join(splits))
    suspects = rank_suspects(run.dataset.subset(*splits), run.predictions(*splits))
    proposals = _wanted(suspects, suspicion, kinds)
    for split in splits:  # after the suspects come the images with the most errors
        for row in evaluate(run, split=split).images.to_dict("records"):
            if errors := row["fp"] + row["fn"]:
                proposals.urgency.setdefault(row["image"], -1 / errors)
    return proposals


def _from_model(
    model: StrPath | Run,
    dataset: Dataset,
    chosen: list[Sample] | None,
    suspicion: float | None,
    kinds: Sequence[str] | None,
) -> tuple[Dataset, Proposals]:
    """Pre-labels for unlabelled images. Labelled ones are checked if they were chosen, or if there are no others."""
    from nodule_data.evaluation.suspects.ranking import rank_suspects
    from nodule_data.inference.samples import predict_samples
    from nodule_data.workflows.models import open_model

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
        old = _wanted(suspects, suspicion, kinds)
        suggestions, urgency = suggestions | old.suggestions, urgency | old.urgency
    return dataset, Proposals(suggestions, urgency)


def _from_checks(dataset: Dataset) -> Proposals:
    """With no model, the worst images are those with the most warnings."""
    from nodule_data.curation.audit.checks import label_findings

    samples, findings = dataset.by_finding(), (*dataset.findings, *label_findings(dataset))
    warnings = Counter(samples[f.file].name for f in findings if f.severity != "info" and f.file in samples)
    return Proposals({}, {sample.name: warnings[sample.name] for sample in dataset.samples})


def _current(dataset: Dataset, samples: list[Sample], read_again: bool) -> tuple[Dataset, list[tuple[Sample, Sample]]]:
    """Each image as it was, and with the labels that its original has now: a run or a copy may be out of date."""
    if not read_again and all(root in dataset.sources for root in {sample.origin.root for sample in samples}):
        return dataset, [(sample, sample) for sample in samples]
    try:
        originals = read_originals(dataset, samples)
    except NoduleError as error:
        log.warning("%s The labels are shown as they were then.", error)
        return dataset, [(sample, sample) for sample in samples]
    classes = (*dataset.classes, *(name for original in originals.values() for name in original.dataset.classes))
    return replace(dataset, classes=tuple(dict.fromkeys(classes))), [(s, refreshed(s, originals)) for s in samples]


def _still_open(suggestions: list[Suggestion], then: Sample, now: Sample) -> list[Suggestion]:
    """Without those that the labels have come to meet."""
    if not suggestions or then.boxes == now.boxes:
        return suggestions
    import numpy as np

    from nodule_data.annotation.overlaps import SAME_DEFECT
    from nodule_data.evaluation.overlap import iou_matrix

    before, after = (np.array([box.xyxy for box in sample.boxes], float).reshape(-1, 4) for sample in (then, now))
    proposed = np.array([suggestion.xyxy for suggestion in suggestions], float)
    met = (iou_matrix(proposed, after) > SAME_DEFECT).sum(1) > (iou_matrix(proposed, before) > SAME_DEFECT).sum(1)
    return [
        suggestion
        for suggestion, drawn in zip(suggestions, met, strict=True)
        if (any(same_box(suggestion.doubted, box) for box in now.boxes) if suggestion.doubted else not drawn)
    ]
