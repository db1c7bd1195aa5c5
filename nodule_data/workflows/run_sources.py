"""What a run's sources hold now: the user's own folders, and whatever was edited in converted copies of them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from nodule_data.annotation.originals import source_of
from nodule_data.converters.class_names import unify
from nodule_data.converters.read import merge_datasets, read_dataset, read_with_errors
from nodule_data.converters.table import reader_named
from nodule_data.curation.split.earlier import Photograph
from nodule_data.curation.tiles import tile
from nodule_data.dataset.identity import find_again, identify
from nodule_data.dataset.manifest import Entry, Manifest, labels_digest, load_manifest
from nodule_data.dataset.model import Dataset, Sample, Source
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.lineage import lineage
from nodule_data.runs.lots import lots
from nodule_data.runs.run import Run
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import MANIFEST, StrPath

log = logging.getLogger(__name__)


class Sources(NamedTuple):
    dataset: Dataset
    flipped: set[Photograph]  # images from an edited copy, which has their flips already


class _Copy(NamedTuple):
    root: str
    record: Manifest
    dataset: Dataset


def read_sources(run: Run, add: Sequence[StrPath] = (), options: ReadOptions | None = None) -> Sources:
    """Each photograph once, from the last folder in which a person changed it. `add` are read with `options`."""
    earlier = run.stored_dataset
    needed = dict(source_of(earlier, origin) for origin in {s.origin.root: s.origin for s in earlier.samples}.values())
    paths = {source.path: source.options for source in earlier.originals.values()} | needed
    paths |= {path: run.record.read_options for path in earlier.sources if path not in paths}
    paths = {path: how for path, how in paths.items() if os.path.exists(path)}
    added = {path: options or ReadOptions() for path in map(os.path.realpath, add) if path not in paths}
    added = {lot.path: lot.options for lot in lots(run) if lot.path not in paths and _has_labels(lot)} | added

    known = [entry.sample for entry in lineage(run)]
    parts, copies = {}, []
    for path, how in (paths | added).items():
        record = load_manifest(path) if os.path.isfile(os.path.join(path, MANIFEST)) else None
        read = read_dataset if record is None or path in needed or path in added else _read_copy
        parts[path] = _labelled(read(path, _options_now(how, record)), how, known)
        if record is not None:
            copies.append(_Copy(path, record, parts[path]))

    _take_each_once(parts, copies, earlier, set(added))
    converted = {copy.root for copy in copies} | _former_copies(earlier)
    for path in converted.difference(copy.root for copy in copies) & parts.keys():
        _prefer_former_copy(path, parts, known)
    findings = [finding for copy in copies for finding in _prefer_copy(copy, parts)]
    used = [part for part in parts.values() if part.samples]
    if not used:
        raise NoduleError(f"{', '.join(parts)}: no labelled image is left. Put the images back.")
    log.info("Sources   %s", ", ".join(part.sources[0] for part in used))
    findings += [finding for part in parts.values() if not part.samples for finding in part.findings]
    dataset = used[0] if len(used) == 1 else merge_datasets(used)
    samples, classes, _, _ = unify(list(dataset.samples), dataset.classes, earlier.classes, {})
    originals = _originals(earlier, parts, set(added), converted)
    dataset = replace(dataset, samples=tuple(samples), classes=classes, intensity=earlier.intensity)
    flipped = {(copy.root, name) for copy in copies if "expand" in copy.record.recipe for name in copy.record.images}
    return Sources(replace(dataset, findings=(*dataset.findings, *findings), originals=originals), flipped)


def _options_now(options: ReadOptions, record: Manifest | None) -> ReadOptions:
    if record is not None:  # a copy may have been written anew, in another format
        options = replace(options, format=record.format)
    if options.unlabelled == "skip" and options.format and reader_named(options.format).missing_is_good:
        return replace(options, unlabelled="keep")  # or a large lot that waits for its labels would be an error
    return options


def _originals(earlier: Dataset, parts: dict[str, Dataset], added: set[str], converted: set[str]) -> dict[str, Source]:
    """The folders that the next round must look at, even those that gave no image to this one."""
    originals = dict(earlier.originals)
    for path, part in parts.items():  # a copy that was written anew since may have other originals by now
        originals |= {root: source for root, source in part.originals.items() if path in added or source.path == path}
    return {root: replace(source, converted=root in converted) for root, source in originals.items()}


def _has_labels(lot: Source) -> bool:
    samples = read_with_errors(lot.path, lot.options).samples if os.path.exists(lot.path) else ()
    return any(sample.origin.annotation for sample in samples)


def _read_copy(path: str, options: ReadOptions) -> Dataset:
    """A copy that is only looked at for edits must not stop the round, as one whose links are broken would."""
    dataset = read_with_errors(path, options)
    errors = [finding for finding in dataset.findings if finding.severity == "error"]
    findings = [finding for finding in dataset.findings if finding.code == "edited-copy"]
    if errors:
        message = f"{len(errors):,} of its files cannot be read, so edits to them are not used. The first, "
        findings.append(Finding("broken-copy", "warning", path, f"{message}{errors[0].file}: {errors[0].message}"))
    return replace(dataset, findings=tuple(findings))


def _labelled(dataset: Dataset, options: ReadOptions, known: Sequence[Sample]) -> Dataset:
    """YOLO counts an image with no label file as good. A new one may only be waiting for its labels."""
    dataset = replace(dataset, samples=identify(dataset.samples))
    if options.unlabelled == "good" or not reader_named(dataset.format).missing_is_good:
        return dataset
    good = {old.origin.digest or old.origin.photograph for old in known}
    bare = (sample for sample in dataset.samples if not sample.origin.annotation)
    waiting = {sample.name for sample in bare if good.isdisjoint((sample.origin.digest, sample.origin.photograph))}
    message = "is new and has no label file: left out. If it shows no defect, give it an empty one."
    others = (finding for finding in dataset.findings if finding.code != "no-label-file")
    return replace(
        dataset,
        samples=tuple(replace(sample, labelled=True) for sample in dataset.samples if sample.name not in waiting),
        findings=(*others, *(Finding("unlabelled", "warning", name, message) for name in sorted(waiting))),
    )


def _take_each_once(parts: dict[str, Dataset], copies: list[_Copy], earlier: Dataset, added: set[str]) -> None:
    """Leave in each copy its own images, and those whose source is not read: it is gone, or the copy is new."""
    roots = {root for path, part in parts.items() for root, source in part.originals.items() if source.path == path}
    gone = {sample.origin.root for sample in earlier.samples} - roots
    for copy in reversed(copies):
        held = {sample.origin.root for sample in copy.dataset.samples}
        stands_for = held - roots if copy.root in added else held & gone
        for root in sorted(stands_for & gone):
            log.warning("%s is gone, so the labels are taken from the copy that was made of it.", root)
        roots, gone = roots | stands_for, gone - stands_for
        kept = (sample for sample in copy.dataset.samples if sample.origin.root in (copy.root, *stands_for))
        parts[copy.root] = replace(copy.dataset, samples=tuple(kept), recipe={})
    in_added = {digest for path in added for sample in parts[path].samples for digest in sample.contents}
    if gone := gone - {sample.origin.root for sample in earlier.samples if sample.contents & in_added}:
        raise NoduleError(
            f"{min(gone)}: the labels came from here, but it is gone. Put it back, or give its new place with --add."
        )


def _former_copies(earlier: Dataset) -> set[str]:
    """The folders that were converted copies when an earlier round read them."""
    elsewhere = {os.path.dirname(s.image) for s in earlier.samples if not s.image.startswith(s.origin.root + os.sep)}
    roots = earlier.originals.keys() - {sample.origin.root for sample in earlier.samples}
    read_from = {root for root in roots if any(Path(folder).is_relative_to(root) for folder in elsewhere)}
    return read_from | {root for root, source in earlier.originals.items() if source.converted}


def _prefer_former_copy(path: str, parts: dict[str, Dataset], known: Sequence[Sample]) -> None:
    """A copy whose manifest was deleted is the source of all that it holds."""
    held = {sample.digest for sample in parts[path].samples}
    held |= {old.origin.digest for old in known if old.digest in held}
    for other, part in parts.items():
        if other != path:
            parts[other] = replace(part, samples=tuple(s for s in part.samples if s.origin.digest not in held))


def _prefer_copy(copy: _Copy, parts: dict[str, Dataset]) -> Iterator[Finding]:
    """Take out of the sources what was edited or deleted in the copy, and name the images that changed in both."""
    replaced = _replaced(copy)
    for path, part in parts.items():
        own = [sample for sample in part.samples if sample.name == sample.origin.name]
        entries = replaced.get(own[0].origin.root, {}) if own and path != copy.root else {}
        originals = find_again((views[0].source for views in entries.values()), own)
        for name, original in originals.items():
            if _changed_since(original, entries[name], copy):
                message = f"was changed both here and in {copy.root}, which is used. Make the same change there."
                yield Finding("edited-twice", "warning", original.origin.annotation or original.image, message)
        dropped = {sample.name for sample in originals.values()}
        parts[path] = replace(part, samples=tuple(sample for sample in part.samples if sample.name not in dropped))


def _changed_since(original: Sample, written: list[Entry], copy: _Copy) -> bool:
    """Whether converting the original again would give labels that the copy neither got nor has now."""
    views: Sequence[Sample] = [original]
    if step := copy.record.recipe.get("tile"):
        views = tile(Dataset((replace(original, split="test"),), ()), **step).samples  # test keeps every tile
    then = {entry.source.transform: entry.labels for entry in written}
    now = {labels_digest(s.boxes) for s in copy.dataset.samples if s.origin.made_from == original.origin.digest}
    changed = (view for view in views if labels_digest(view.boxes) not in now)
    return bool(now) and any(labels_digest(v.boxes) != then.get(v.origin.transform, labels_digest(())) for v in changed)


def _replaced(copy: _Copy) -> dict[str, dict[str, list[Entry]]]:
    """By source and name: the photographs that were written into the copy, and are no longer there as written."""
    intact = {sample.origin.photograph for sample in copy.dataset.samples}
    read = {sample.name for sample in copy.dataset.samples}
    replaced: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
    for name, entry in copy.record.images.items():
        unreadable = name not in read and os.path.lexists(os.path.join(copy.root, name))
        if read and entry.source.photograph not in intact and not unreadable:
            replaced[entry.source.root].setdefault(entry.source.name, []).append(entry)
    return replaced
