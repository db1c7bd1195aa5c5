"""From what came back to new contents for the sources' files. Nothing is written here."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from nodule_data.annotation.credit import maker_rewrites
from nodule_data.annotation.edits import Edits
from nodule_data.annotation.hard_examples import mark_hard
from nodule_data.annotation.journal import Rewrite
from nodule_data.annotation.merge import merge
from nodule_data.annotation.merged import Pending, record_merged, unapplied
from nodule_data.annotation.originals import Original, fits, read_originals
from nodule_data.converters.edit import edit_source
from nodule_data.converters.edits.changes import ImageChanges
from nodule_data.converters.table import reader_named
from nodule_data.dataset.makers import HOLD_MAKERS
from nodule_data.dataset.model import IGNORED, Sample
from nodule_data.system.findings import Finding, NoduleError

_WAITS = "Its fixes wait in case it comes back."


@dataclass
class Plan:
    images: list[ImageChanges] = field(default_factory=list)
    hard: int = 0  # images that become hard examples
    new_classes: list[str] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)  # of the sources' files
    roots: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # the errors are conflicts, which the rewrites leave out
    state: Rewrite | None = None


def plan_fixes(edits: Edits, store: Path) -> Plan:
    pending = unapplied(edits, store)
    plan = Plan(findings=list(edits.findings))
    by_root: dict[str, list[Pending]] = defaultdict(list)
    for item in pending:
        by_root[item.image.sent.origin.root].append(item)
    # Taken before the sources are parsed: an edit in between would shift the positions that the parse gives.
    stamps = {path: _stamp(path) for image, *_ in pending if (path := image.sent.origin.annotation)}
    settled = []
    for root, original in read_originals(edits.dataset, (image.sent for image, *_ in pending)).items():
        _plan_source(plan, root, original, by_root[root])
        # An image that is not in the source may come back, so its fixes go on waiting.
        settled += [item for item in by_root[root] if item.image.sent.origin.name in original.samples]
    if pending:
        plan.state = record_merged(settled, store, edits.batch)
    if changed := [path for path, stamp in stamps.items() if _stamp(path) != stamp]:
        raise NoduleError(f"{changed[0]}: was edited while apply was running, so nothing was changed. Run apply again.")
    return plan


def _stamp(path: str) -> tuple[int, int] | None:
    return ((status := os.stat(path)).st_mtime_ns, status.st_size) if os.path.exists(path) else None


def _plan_source(plan: Plan, root: str, original: Original, pending: list[Pending]) -> None:
    copies, verdicts = defaultdict(list), {}  # by the name that each image has now
    conflicts = {}
    for image, hard, _ in pending:
        sample, origin = original.samples.get(image.sent.origin.name), image.sent.origin
        if sample is None or (trouble := _trouble(sample, image.sent)):
            file = origin.annotation or os.path.join(root, origin.name)
            message = trouble if sample else _gone(original, root, file, origin.name)
            conflicts[origin.name] = Finding("conflict", "error", file, message)
            continue
        copies[sample.name].append(image)
        if hard is not None:
            verdicts[sample.name] = hard
    plan.findings += conflicts.values()
    images = []
    for edited in copies.values():
        sample = original.samples[edited[0].sent.origin.name]
        changes, findings = merge(sample, edited)
        plan.findings += findings
        if changes or (not sample.origin.annotation and any(image.good for image in edited)):
            images.append(ImageChanges(sample, changes))
    if reader_named(original.dataset.format).missing_is_good:
        plan.findings += _left_beside(original, images)
    rewrites = []
    if images:
        files = edit_source(original.path, original.dataset, original.options, images)
        rewrites = [Rewrite(_writable(path, root), files.old[path], new) for path, new in files.new.items()]
        rewrites = [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]
        if original.dataset.format not in HOLD_MAKERS:
            rewrites += maker_rewrites(root, images)
    hard_list, newly_hard = mark_hard(root, original.dataset.samples, verdicts)
    if hard_list:
        rewrites.append(hard_list)
    plan.hard += newly_hard
    labels = {after.label for image in images for _, after in image.changes if after}
    plan.new_classes += sorted(labels - {IGNORED, *original.dataset.classes, *plan.new_classes})
    plan.images += images
    plan.rewrites += rewrites
    plan.roots += [root] * bool(rewrites)


def _left_beside(original: Original, images: list[ImageChanges]) -> list[Finding]:
    folders = {os.path.dirname(sample.image) for sample, _ in images if not sample.labelled}
    done = {sample.name for sample, _ in images}
    message = "is still unlabelled. Beside labelled images, other tools take it for a good one; `retrain` does not."
    waiting = (s for s in original.dataset.samples if not s.labelled and s.name not in done)
    return [Finding("unlabelled", "warning", s.name, message) for s in waiting if os.path.dirname(s.image) in folders]


def _trouble(original: Sample, sent: Sample) -> str:
    if not fits(original, sent):
        return f"its image is {original.width}x{original.height} now. Was it replaced after it was sent?"
    if sent.origin.annotation and not original.origin.annotation:
        return f"no longer labels {original.origin.name}. Was that deleted after it was sent?"
    return ""


def _gone(original: Original, root: str, file: str, name: str) -> str:
    own = os.path.relpath(file, root).replace(os.sep, "/")
    for finding in original.dataset.findings:
        if finding.file in (own, name) and finding.severity == "error":
            return finding.message
    if os.path.exists(os.path.join(root, name)):
        return f"{name} is not the image that was sent. Was it replaced, or saved again, after that? {_WAITS}"
    return f"{name} is no longer in the source. Was it deleted after it was sent, or renamed and copied? {_WAITS}"


def _writable(path: str, root: str) -> Path:
    """A link is kept, and its target edited, unless that is no part of the dataset."""
    real = Path(os.path.realpath(path) if os.path.islink(path) else path)
    if not real.is_relative_to(root):
        raise NoduleError(f"{path}: leads out of the dataset, to {real}. Replace the link with a copy of the file.")
    return real
