"""Read one or more sources into a dataset, accounting for every image and shape."""

import codecs
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from os import PathLike

from msgspec.structs import replace

from nodule_data.converters.class_names import unify
from nodule_data.converters.detect import detect_format, open_source
from nodule_data.converters.drafts import Contents
from nodule_data.converters.set_checks import check_corners, scored_labels
from nodule_data.converters.split_lists import SplitLists, find_split_lists, settle
from nodule_data.converters.table import reader_named
from nodule_data.converters.text import read_lines
from nodule_data.converters.tree import Tree, split_named
from nodule_data.converters.unlabelled import with_unlabelled
from nodule_data.converters.unread_files import UnreadFiles
from nodule_data.dataset.copies import restore
from nodule_data.dataset.geometry import same_labels
from nodule_data.dataset.makers import HOLD_MAKERS, with_makers
from nodule_data.dataset.manifest import load_manifest
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample, Source
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import APPLYING, MANIFEST, StrPath
from nodule_data.system.plurals import counted

Data = StrPath | Sequence[StrPath] | Dataset


def read_dataset(data: Data, options: ReadOptions | None = None) -> Dataset:
    """Read a folder, a COCO file or a `data.yaml`; several are merged. A `Dataset` is returned as it is.

    Raises `NoduleError` with every problem as a finding, unless `options.skip_bad` leaves those images out.
    """
    if isinstance(data, Dataset):
        return data
    dataset = read_with_errors(data, options)
    where, findings = ", ".join(dataset.sources), dataset.findings
    if errors := sum(finding.severity == "error" for finding in findings):
        if not (options and options.skip_bad):
            problems = counted(errors, "problem")
            raise NoduleError(f"{where}: {problems} to fix. Or pass --skip-bad to leave those images out.", findings)
        findings = tuple(
            replace(f, severity="warning", message=f"Left out: {f.message}") if f.severity == "error" else f
            for f in findings
        )
    if not dataset.samples:
        raise NoduleError(f"{where}: no image with a {dataset.format} annotation. Is this the right folder?", findings)
    return replace(dataset, findings=findings)


def read_with_errors(data: Data, options: ReadOptions | None = None) -> Dataset:
    """The images that can be read, which may be none, with the errors of the others among the findings."""
    if isinstance(data, Dataset):
        return data
    options = options or ReadOptions()
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise NoduleError(
            f"Unknown encoding {options.encoding!r}. Common ones: gbk, big5, shift_jis, cp1252."
        ) from None
    paths = [data] if isinstance(data, str | PathLike) else list(data)
    parts = [_read_source(path, options) for path in paths]
    dataset = parts[0] if len(parts) == 1 else merge_datasets(parts)
    # An output's classes were settled when it was written, so two spellings in its list are meant.
    settled = len(paths) == 1 and os.path.isfile(os.path.join(paths[0], MANIFEST)) and not options.rename
    fixed = options.classes or (dataset.classes if settled else ())
    samples, classes, mapping, merged = unify(list(dataset.samples), dataset.classes, fixed, options.rename)
    return replace(
        dataset,
        samples=tuple(samples),
        classes=classes,
        findings=(*dataset.findings, *merged),
        category_ids={key: mapping.get(name, name) for key, name in dataset.category_ids.items()},
    )


def samples_in_place(path: StrPath, options: ReadOptions, format: str) -> tuple[Sample, ...]:
    """The annotated images, each with the file that labels it here. In a copy, that is not its origin's file."""
    contents = reader_named(format).read(open_source(path, options)[0], options)
    return tuple(reading.sample for reading in contents.readings if reading.sample)


def _read_source(path: StrPath, options: ReadOptions) -> Dataset:
    tree, named_format = open_source(path, options)
    if os.path.isfile(marker := os.path.join(tree.root, APPLYING)):
        raise NoduleError(" ".join(read_lines(marker)))
    record = load_manifest(tree.root)
    format = options.format or (record.format if record else named_format or detect_format(tree))
    contents = reader_named(format).read(tree, options)
    samples, findings = _account(tree, format, contents, options, (record and record.files) or ())
    if format not in HOLD_MAKERS:
        samples = with_makers(samples, tree.root)
    check_corners(tree, samples, findings)
    if not record and format != "yolo":  # whose reader asks whether they are scores at all
        findings += scored_labels(tree, samples)
    categories = contents.categories
    declared = tuple(categories[key] for key in sorted(categories))
    source = Source(tree.only or tree.root, replace(options, format=format, need_images=True))
    dataset = Dataset((), declared, (), format, (source.path,), category_ids=categories)
    originals = {}
    if record:
        samples = restore(samples, record, tree.root, options.need_images)
        if own := [s.name for s in samples if s.origin.root == tree.root and s.labelled and s.digest]:
            message = f"was added or edited here. For {len(own):,} such images, this folder is now the source."
            findings.append(Finding("edited-copy", "info", own[0], message))
        dataset = replace(dataset, classes=declared or record.classes, recipe=record.recipe, intensity=record.intensity)
        dataset = replace(dataset, history=record.history)
        originals = {root: _renamed(original, options.rename) for root, original in record.originals.items()}
    originals[tree.root] = source
    counts = Counter(sample.split for sample in samples if sample.labelled)
    if counts[UNSPLIT] and len(counts) > 1:
        message = f"{counts[UNSPLIT]:,} images are in no split, unlike the others: kept in the split '{UNSPLIT}'."
        findings.append(Finding("no-split", "warning", next(s.name for s in samples if s.split == UNSPLIT), message))
    return replace(dataset, samples=tuple(samples), findings=tuple(findings), originals=originals)


def _account(
    tree: Tree, format: str, contents: Contents, options: ReadOptions, own_files: Iterable[str]
) -> tuple[list[Sample], list[Finding]]:
    """What all formats share: split lists, images with no annotation, and a finding for each file that was not used.

    `own_files` are those that this tool wrote there, by name. Of a source given as one file, nothing else counts.
    """
    lists = contents.split_lists or (SplitLists() if tree.only else find_split_lists(tree, options.encoding))
    used = {path for reading in contents.readings for path in (reading.image, reading.annotation) if path}
    used.update(contents.used, lists.files)
    used.update(os.path.join(tree.root, *name.split("/")) for name in own_files)
    unread = UnreadFiles(tree, used, options)
    readings, unlabelled = with_unlabelled(tree, format, contents, unread, options)
    findings = [*contents.findings, *lists.findings, *unlabelled]
    if not tree.only:
        findings += unread.findings()
    findings = _once_a_field([*tree.findings, *findings, *(f for reading in readings for f in reading.findings)])
    samples = [reading.sample for reading in readings if reading.sample]
    if lists.members:
        samples = [replace(sample, split=lists.split_of(sample, findings)) for sample in samples]
    return _one_each(samples, tree, findings), findings


def _renamed(source: Source, rename: dict[str, str]) -> Source:
    earlier = {old: rename.get(new, new) for old, new in source.options.rename.items()}
    return replace(source, options=replace(source.options, rename=rename | earlier))


def _once_a_field(findings: list[Finding]) -> list[Finding]:
    """A field that is not read is reported in the first file that has it."""
    seen: set[str] = set()
    kept = []
    for finding in findings:
        if finding.code == "unread-field":
            if finding.message in seen:
                continue
            seen.add(finding.message)
        kept.append(finding)
    return kept


def _one_each(samples: list[Sample], tree: Tree, findings: list[Finding]) -> list[Sample]:
    """One sample an image, by name. Two annotations of one image must agree."""
    if len({sample.name for sample in samples}) == len(samples):
        return sorted(samples, key=attrgetter("name"))
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.name].append(sample)
    kept = []
    for name in sorted(by_name):
        first, *others = [sample for sample in by_name[name] if sample.labelled] or by_name[name][:1]
        if not others:
            kept.append(first)
            continue
        files = " and ".join(tree.name(sample.origin.annotation or "") for sample in (first, *others))
        repeated = sum(len(box.shapes) or 1 for sample in others for box in sample.boxes)
        if all(same_labels(sample.boxes, first.boxes) for sample in others):
            split = settle((sample.split for sample in (first, *others)), name, findings)
            kept.append(next(sample for sample in (first, *others) if sample.split == split))
            findings.append(Finding("labelled-twice", "warning", name, f"{files} say the same: read once.", repeated))
        else:
            shapes = repeated + sum(len(box.shapes) or 1 for box in first.boxes)
            message = f"{files} label it differently. Remove the wrong one."
            findings.append(Finding("labelled-twice", "error", name, message, shapes))
    return kept


def merge_datasets(parts: list[Dataset]) -> Dataset:
    """Each source's images go under as many of its folder names as tell the sources apart.

    A source in a folder named `train`, `val` or `test` is that split, as it would be if read from one level up.
    """
    parts = list(map(_in_named_split, parts))
    paths = [part.sources[0].split(os.sep) for part in parts]
    if len(set(map(tuple, paths))) < len(paths):
        raise NoduleError("The same source is given twice. Give each once.")
    depth = next(n for n in range(1, 1 + max(map(len, paths))) if len({tuple(p[-n:]) for p in paths}) == len(paths))
    prefixed = [("/".join(path[-depth:]), part) for path, part in zip(paths, parts, strict=True)]
    return Dataset(
        tuple(replace(s, name=f"{prefix}/{s.name}", coco_id=None) for prefix, part in prefixed for s in part.samples),
        tuple(name for part in parts for name in part.classes),
        tuple(replace(f, file=f"{prefix}/{f.file}") for prefix, part in prefixed for f in part.findings),
        parts[0].format,
        tuple(part.sources[0] for part in parts),
        originals={root: source for part in parts for root, source in part.originals.items()},
        history=tuple(entry for part in parts for entry in part.history),
    )


def _in_named_split(part: Dataset) -> Dataset:
    split = split_named(os.path.basename(part.sources[0]))
    if split is None or set(part.splits) != {UNSPLIT}:
        return part
    return replace(part, samples=tuple(replace(sample, split=split) for sample in part.samples))
