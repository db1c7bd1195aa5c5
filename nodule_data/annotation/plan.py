"""From what came back to new contents for the sources' files. Nothing is written here."""

import hashlib
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.hard_examples import hard_examples, mark_hard
from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.annotation.merge import differences, merge
from nodule_data.annotation.originals import Original, fits, read_originals
from nodule_data.converters.class_names import spellings
from nodule_data.converters.edit import edit_source
from nodule_data.converters.edits.changes import ImageChanges
from nodule_data.dataset.model import Box, Sample
from nodule_data.system import records
from nodule_data.system.findings import Finding, NoduleError


class _Merged(Struct, omit_defaults=True):
    sent: str  # a digest: this holds only for an image that was sent with the same boxes
    boxes: tuple[Box, ...]
    hard: bool = False
    good: bool = False


class _State(records.Record, tag="merged"):
    """`merged.json`: each image as it came back the last time that it was applied."""

    batch: str
    images: dict[str, _Merged]


@dataclass
class Plan:
    images: list[ImageChanges] = field(default_factory=list)
    hard: int = 0  # images that become hard examples
    new_classes: list[str] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)  # of the sources' files
    roots: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # the errors are conflicts, which the rewrites leave out
    state: Rewrite | None = None


def _digest(sample: Sample) -> str:
    return hashlib.sha256(msgspec.json.encode([(b.id, b.label, b.xyxy) for b in sample.boxes])).hexdigest()[:16]


def unapplied(edits: Edits, store: Path) -> tuple[list[tuple[ImageEdits, bool | None]], Rewrite]:
    """The images with something left to merge, and the record that they have been merged.

    Each is `sent` as it came back last time, so that only later edits count. With it goes its new verdict as a hard
    example, if it has one.
    """
    path = store / "merged.json"
    old = read_if_there(path)
    state = records.decode(old, _State, path) if old else None
    merged = state.images if state and state.batch == edits.batch else {}
    labels = Counter(box.label for image in edits.images for box in image.boxes)
    spelt = spellings(labels, edits.dataset.classes, {})
    pending = []
    for image in edits.images:
        boxes = tuple(
            box if spelt[box.label] == box.label else replace(box, label=spelt[box.label]) for box in image.boxes
        )
        digest = _digest(image.sent)
        last = merged.get(image.sent.name)
        last = last if last and last.sent == digest else _Merged(digest, image.sent.boxes)
        if differences(last.boxes, boxes) or image.hard != last.hard or image.good > last.good:
            now = replace(image, sent=replace(image.sent, boxes=last.boxes), boxes=boxes)
            pending.append((now, None if image.hard == last.hard else image.hard))
            merged[image.sent.name] = _Merged(digest, boxes, image.hard, image.good)
    return pending, Rewrite(path, old, msgspec.json.encode(_State(edits.batch, merged)))


def plan_fixes(edits: Edits, store: Path) -> Plan:
    pending, state = unapplied(edits, store)
    plan = Plan(findings=list(edits.findings), state=state if pending else None)
    by_root: dict[str, list[tuple[ImageEdits, bool | None]]] = defaultdict(list)
    for image, hard in pending:
        by_root[image.sent.origin.root].append((image, hard))
    # Taken before the sources are parsed: an edit in between would shift the positions that the parse gives.
    stamps = {path: _stamp(path) for image, _ in pending if (path := image.sent.origin.annotation)}
    for root, original in read_originals(edits.dataset, (image.sent for image, _ in pending)).items():
        _plan_source(plan, root, original, by_root[root])
    if changed := [path for path, stamp in stamps.items() if _stamp(path) != stamp]:
        raise NoduleError(f"{changed[0]}: was edited while apply was running, so nothing was changed. Run apply again.")
    return plan


def _stamp(path: str) -> tuple[int, int] | None:
    return ((status := os.stat(path)).st_mtime_ns, status.st_size) if os.path.exists(path) else None


def _plan_source(plan: Plan, root: str, original: Original, pending: list[tuple[ImageEdits, bool | None]]) -> None:
    copies = defaultdict(list)
    for image, _ in pending:
        copies[image.sent.origin.name].append(image)
    images = []
    for name, edited in copies.items():
        sample = original.samples.get(name)
        if sample is None or (trouble := _trouble(sample, edited)):
            file = edited[0].sent.origin.annotation or os.path.join(root, name)
            message = _gone(original, root, file, name) if sample is None else trouble
            plan.findings.append(Finding("conflict", "error", file, message))
            continue
        changes, findings = merge(sample, edited)
        plan.findings += findings
        if changes or (not sample.origin.annotation and any(image.good for image in edited)):
            images.append(ImageChanges(sample, changes))
    if original.dataset.format == "yolo":
        plan.findings += _left_beside(original, images)
    rewrites = []
    if images:
        files = edit_source(original.path, original.dataset, original.options, images)
        rewrites = [Rewrite(_writable(path, root), files.old[path], new) for path, new in files.new.items()]
        rewrites = [rewrite for rewrite in rewrites if rewrite.old != rewrite.new]
    verdicts = {image.sent.origin.name: hard for image, hard in pending if hard is not None}
    if rewrite := mark_hard(root, verdicts):
        plan.hard += len({name for name, hard in verdicts.items() if hard} - hard_examples(root))
        rewrites.append(rewrite)
    labels = {after.label for image in images for _, after in image.changes if after}
    plan.new_classes += sorted(labels - {*original.dataset.classes, *plan.new_classes})
    plan.images += images
    plan.rewrites += rewrites
    plan.roots += [root] * bool(rewrites)


def _left_beside(original: Original, images: list[ImageChanges]) -> list[Finding]:
    folders = {os.path.dirname(sample.image) for sample, _ in images if not sample.labelled}
    done = {sample.name for sample, _ in images}
    message = "is still unlabelled. Beside labelled images, YOLO's tools take it for a good one; `retrain` does not."
    waiting = (s for s in original.dataset.samples if not s.labelled and s.name not in done)
    return [Finding("unlabelled", "warning", s.name, message) for s in waiting if os.path.dirname(s.image) in folders]


def _trouble(original: Sample, copies: list[ImageEdits]) -> str:
    if not all(fits(original, copy.sent) for copy in copies):
        return f"its image is {original.width}x{original.height} now. Was it replaced after it was sent?"
    if not original.origin.annotation and any(copy.sent.origin.annotation for copy in copies):
        return f"no longer labels {original.origin.name}. Was that deleted after it was sent?"
    return ""


def _gone(original: Original, root: str, file: str, name: str) -> str:
    own = os.path.relpath(file, root).replace(os.sep, "/")
    causes = (f.message for f in original.dataset.findings if f.file in (own, name) and f.severity == "error")
    return next(causes, f"{name} is no longer in the source. Was it moved or deleted after it was sent?")


def _writable(path: str, root: str) -> Path:
    """A link is kept, and its target edited, unless that is no part of the dataset."""
    real = Path(os.path.realpath(path) if os.path.islink(path) else path)
    if not real.is_relative_to(root):
        raise NoduleError(f"{path}: leads out of the dataset, to {real}. Replace the link with a copy of the file.")
    return real
