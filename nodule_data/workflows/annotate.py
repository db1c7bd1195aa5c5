"""`annotate`: a Labelme folder of the images that most need a person's eye, with the model's suggestions."""

import logging
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.edited_copies import following_copies, with_present_origins
from nodule_data.annotation.fix_folder import STORE, Offer, added_files, is_fix_folder, write_folder
from nodule_data.annotation.journal import recover
from nodule_data.annotation.labelme_process import labelme_command, open_labelme
from nodule_data.annotation.merged import unapplied
from nodule_data.annotation.originals import read_originals, refreshed
from nodule_data.annotation.returned import folder_edits
from nodule_data.annotation.suggestions import Proposals, still_open
from nodule_data.annotation.unlabelled import labelled_sources, read_with_unlabelled
from nodule_data.converters.edit import no_editor
from nodule_data.converters.read import Data
from nodule_data.converters.table import format_named
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.lots import add_lots
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath, check_destination
from nodule_data.system.plurals import counted
from nodule_data.system.screen import has_screen
from nodule_data.workflows.models import name_of, run_behind
from nodule_data.workflows.proposals import from_checks, from_model, from_run
from nodule_data.workflows.selection import Selection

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
        shapes = f"{counted(self.boxes, 'label')} and {counted(self.suggestions, 'suggestion')}"
        lines = [f"{self.folder}: {counted(self.images, 'image')} with {shapes}."]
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
    selection = Selection(images, tag, view, limit, suspicion, kinds)
    if app:
        labelme_command()
    check_destination(out, overwrite, kind="fixes")
    _check_applied(out)
    run = _as_run(source)
    if run and model:
        raise NoduleError(f"{run.folder}: is a run. With --model, give the folder of images to pre-label.")
    dataset = run.dataset if run else read_with_unlabelled(source, options or ReadOptions())  # type: ignore[arg-type]
    chosen = selection.named_images(source, dataset)
    if run:
        proposals = from_run(run, selection)
    elif model:
        dataset, proposals = from_model(model, dataset, chosen, selection)
    else:
        proposals = from_checks(dataset)
    samples = proposals.worst_first(dataset.samples) if chosen is None else chosen
    read_again = run is not None or isinstance(source, Dataset)
    dataset, offers, findings = _with_current_labels(dataset, samples, proposals, read_again)
    if findings and not offers:
        raise NoduleError(
            f"Nothing was sent: none of the {len(findings):,} images is in its source as it was. Put them back, or "
            "give `annotate` the source itself.",
            findings,
        )
    if run and chosen is None:  # leave out what an earlier apply has settled
        offers = [offer for offer in offers if offer.suggestions or offer.sample.name not in proposals.suggestions]
    if not (offers := offers[:limit]):
        raise NoduleError(
            "No label looks wrong, so there is nothing to send. Lower --suspicion, or name --image.", findings
        )
    names = [sample.name for sample, _ in offers]
    maker = run or model
    ranked = bool(maker) or names != sorted(names)
    sent = write_folder(out, dataset, offers, ranked, overwrite, name_of(maker) if maker else "")
    if model and (parent := run_behind(model)) and not all(sample.labelled for sample, _ in offers):
        try:
            add_lots(parent, labelled_sources(dataset, options or ReadOptions()).values())
        except OSError as error:
            log.warning("%s: %s. Give the new images to `retrain` with --add.", parent.folder, error.strerror)
    findings += [*(() if run else dataset.findings), *_read_only_sources(offers)]
    if app and not has_screen():
        app, message = False, "there is no screen here. Open the folder in Labelme on a machine that has one."
        findings.append(Finding("no-screen", "warning", str(out), message))
    result = Sending(
        str(out),
        len(offers),
        sum(len(offer.sample.boxes) for offer in offers),
        sum(len(offer.suggestions) for offer in offers),
        {page.file: page.sample.name for page in sent.pages},
        tuple(findings),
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
    if added := added_files(out):
        raise NoduleError(f"{out}: is not replaced, since {added[0]} was added to it. Move that file out first.")
    store = Path(out).resolve() / STORE
    recover(store)
    if pending := unapplied(following_copies(folder_edits(out)), store):
        raise NoduleError(
            f"{out}: holds fixes to {counted(len(pending), 'image')} that were not applied. "
            "Run `nodule-data apply` on it, choose another folder, or delete this one."
        )


def _with_current_labels(
    dataset: Dataset, samples: list[Sample], proposals: Proposals, read_again: bool
) -> tuple[Dataset, list[Offer], list[Finding]]:
    """Each image with the labels that its original has now, since a run or a copy may be out of date."""
    current: Sequence[Sample | None] = samples
    if read_again or not {sample.origin.root for sample in samples} <= set(dataset.sources):
        try:
            present = with_present_origins(dataset, samples) if read_again else samples
            originals = read_originals(dataset, present)
        except NoduleError as error:
            log.warning("%s The labels are shown as they were then.", error)
        else:
            classes = (*dataset.classes, *(name for source in originals.values() for name in source.dataset.classes))
            dataset = replace(dataset, classes=tuple(dict.fromkeys(classes)))
            current = [refreshed(sample, originals) for sample in present]
    offers, findings = [], []
    for then, now in zip(samples, current, strict=True):
        if now:
            offers.append(Offer(now, still_open(proposals.suggestions.get(now.name, []), then, now)))
        else:
            message = f"is not sent: {then.origin.root} no longer has this image, or cannot read its labels."
            findings.append(Finding("not-in-source", "warning", then.name, message))
    return dataset, offers, findings


def _read_only_sources(offers: list[Offer]) -> list[Finding]:
    formats = {sample.origin.root: sample.origin.format for sample, _ in offers}
    return [
        Finding("cannot-apply", "warning", root, no_editor(format))
        for root, format in formats.items()
        if not format_named(format).editor
    ]
