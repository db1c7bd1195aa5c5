"""`apply`: carry the fixes from a Labelme folder, or from the App, into the files that the labels came from."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation import journal
from nodule_data.annotation.differences import describe
from nodule_data.annotation.earlier_returns import with_earlier_returns
from nodule_data.annotation.edited_copies import following_copies
from nodule_data.annotation.edits import Edits
from nodule_data.annotation.fix_folder import STORE, is_fix_folder
from nodule_data.annotation.other_source import redirected
from nodule_data.annotation.plan import Plan, plan_fixes
from nodule_data.annotation.returned import folder_edits
from nodule_data.converters.edits.changes import Change
from nodule_data.converters.yolo.undo import lists_in_use
from nodule_data.dataset.model import XYXY, Box
from nodule_data.runs.run import Run
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath, write_file

log = logging.getLogger(__name__)

_KINDS = ("added", "deleted", "moved", "renamed", "edited")
_LISTED = 40  # changes, on the terminal


class Label(Struct, frozen=True):
    label: str
    xyxy: XYXY


class Fix(Struct, frozen=True):
    """One change, in the original image's frame."""

    image: str
    kind: str  # added, deleted, moved, renamed, edited (its notes or outline), or good (labelled free of defects)
    before: Label | None = None
    after: Label | None = None

    def text(self) -> str:
        sides = [describe(Box(side.label, side.xyxy)) for side in (self.before, self.after) if side]
        return f"{self.kind} {' to '.join(dict.fromkeys(sides))}" if sides else "no defects"


class Applied(Struct, frozen=True):
    """What `apply --json` prints."""

    applied: bool = False  # whether any file was written
    undone: bool = False
    files: tuple[str, ...] = ()
    added: int = 0
    deleted: int = 0
    moved: int = 0
    renamed: int = 0
    edited: int = 0
    hard: int = 0
    new_classes: tuple[str, ...] = ()
    changes: tuple[Fix, ...] = ()
    backup: str | None = None
    findings: tuple[Finding, ...] = ()

    def preview(self, limit: int | None = _LISTED) -> str:
        lines = [f"  {fix.image}: {fix.text()}" for fix in self.changes[:limit]]
        if len(self.changes) > len(lines):
            lines.append(f"  and {len(self.changes) - len(lines):,} more; --dry-run lists all.")
        if self.new_classes:
            lines.append(f"New classes: {', '.join(map(repr, self.new_classes))}.")
        return "\n".join([*lines, f"{self._totals()}, in {self._place()}."])

    def text(self) -> str:
        if self.undone:
            return (
                f"Undone: put back {self._place()}."
                if self.files
                else "Put back the files of the apply that was cut off."
            )
        if not self.files:
            return "Nothing to apply: the sources have every fix already, or none was made."
        if not self.applied:
            return "Nothing was changed."
        return f"Applied to {self._place()}. Backups are in {self.backup}; --undo puts them back."

    def _totals(self) -> str:
        counts = {kind: getattr(self, kind) for kind in _KINDS}
        counts |= {"found free of defects": sum(fix.kind == "good" for fix in self.changes), "marked hard": self.hard}
        return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "No box changes"

    def _place(self) -> str:
        if len(self.files) == 1:
            return self.files[0]
        drives = {os.path.splitdrive(file)[0] for file in self.files}
        return f"{len(self.files):,} files" + (f" under {os.path.commonpath(self.files)}" if len(drives) == 1 else "")


def apply(
    source: StrPath | Run,
    *,
    confirm: Callable[[Applied], bool] | None = None,
    undo: bool = False,
    keep_source: bool = False,
    dry_run: bool = False,
    into: StrPath | None = None,
) -> Applied:
    """Merge the fixes in a folder that `annotate` wrote, or those made in the App on a run or a dataset.

    `confirm` is shown the changes before any file is written, and may refuse. A box that was also changed in the
    source is a conflict and stops everything, unless `keep_source` lets the source's version stand. `into` is the
    dataset to change in place of the source, if that was moved on its own or converted.
    """
    path = Path(source.folder if isinstance(source, Run) else source)
    if not path.exists():
        raise NoduleError(f"{path}: no such folder. Give one that `annotate` wrote, or a run that was reviewed.")
    from_labelme = is_fix_folder(path)
    store = path.resolve() / STORE if from_labelme else _app_store(path)
    if recovered := journal.recover(store):
        log.info("An earlier apply was cut off. Its files were put back first.")
    if undo:
        return Applied(undone=True) if recovered else (_undo if from_labelme else _undo_in_app)(path, store)
    edits = folder_edits(path) if from_labelme else _app_edits(path)
    edits = following_copies(edits) if into is None else redirected(edits, into)
    plan = plan_fixes(with_earlier_returns(edits, store) if from_labelme else edits, store)
    if (conflicts := sum(finding.severity == "error" for finding in plan.findings)) and not keep_source:
        raise NoduleError(
            f"{path}: {conflicts:,} of the fixes conflict with other edits, so nothing was changed. "
            "Make the two agree, or pass --keep-source to keep the source's version and apply the rest.",
            plan.findings,
        )
    result = _describe(plan)
    if dry_run or plan.state is None or (plan.rewrites and confirm and not confirm(result)):
        return result
    if not plan.rewrites:  # so that conflicts which were settled for the source stay settled
        write_file(plan.state.path, plan.state.new)
        return result
    backup = journal.commit(store, [*plan.rewrites, plan.state], plan.roots)
    return replace(result, applied=True, backup=str(backup))


def _undo(path: Path, store: Path) -> Applied:
    files, staying = journal.undo(store, lists_in_use)
    if not files:
        raise NoduleError(f"{path}: nothing that was applied from here is left to undo.")
    message = "is not put back: other labels now use a class that was added to it."
    findings = tuple(Finding("class-in-use", "warning", str(file), message) for file in sorted(staying))
    return Applied(undone=True, files=tuple(str(file) for file in files if file.parent != store), findings=findings)


def _undo_in_app(path: Path, store: Path) -> Applied:
    from nodule_data.review_app.undone import verdicts_kept

    with verdicts_kept(path):
        return _undo(path, store)


def _app_store(path: Path) -> Path:
    from nodule_data.review_app.verdicts import applied_folder

    return applied_folder(path)


def _app_edits(path: Path) -> Edits:
    from nodule_data.review_app.verdicts import app_edits

    return app_edits(path)


def _describe(plan: Plan) -> Applied:
    def fix(image: str, change: Change) -> Fix:
        return Fix(image, change.kind, *(Label(box.label, box.xyxy) if box else None for box in change))

    fixes = []
    for sample, changes in plan.images:
        fixes += [fix(sample.name, change) for change in changes] or [Fix(sample.name, "good")]
    counts = Counter(fix.kind for fix in fixes)
    return Applied(
        files=tuple(str(rewrite.path) for rewrite in plan.rewrites),
        **{kind: counts[kind] for kind in _KINDS},  # type: ignore[arg-type]
        hard=plan.hard,
        new_classes=tuple(plan.new_classes),
        changes=tuple(fixes),
        findings=tuple(replace(f, severity="warning") if f.severity == "error" else f for f in plan.findings),
    )
