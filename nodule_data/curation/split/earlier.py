"""Recognise the images and classes of an earlier split or run."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.converters.read import read_dataset, read_with_errors
from nodule_data.dataset.identity import file_digest, identify
from nodule_data.dataset.manifest import labels_digest, load_manifest
from nodule_data.dataset.model import UNSPLIT, Dataset, Placed, Sample, Version
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.lineage import lineage
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.parallel import map_threads

Keep = Dataset | Run | StrPath
Photograph = tuple[str, str]


class Earlier(Struct, frozen=True):
    placed: Sequence[Placed] = ()  # the latest round's images first
    classes: tuple[str, ...] = ()
    step: dict[str, Any] = {}  # its ratios, seed, group and folds
    latest: int = 0  # how many of `placed` the latest round had


def read_earlier(keep: Keep | None) -> Earlier:
    if keep is None:
        return Earlier()
    if isinstance(keep, Dataset):
        dataset, placed = keep, _placed_in(keep)
    elif isinstance(keep, Run) or is_run(keep):
        run = keep if isinstance(keep, Run) else Run.open(keep)
        dataset, placed = run.stored_dataset, lineage(run)
    else:
        dataset = _read_output(keep)
        if set(dataset.splits) == {UNSPLIT}:
            raise NoduleError(f"{keep}: has no splits to keep. Give --keep the output of an earlier split, or a run.")
        placed = _placed_in(dataset)
    return Earlier(placed, dataset.classes, dataset.recipe.get("split", {}), len(dataset.samples))


def _placed_in(dataset: Dataset) -> list[Placed]:
    return [*map(Placed, dataset.samples), *dataset.history]


def _read_output(path: StrPath) -> Dataset:
    """The images that are there now, and from the manifest those that were never written or have gone since."""
    root = os.path.realpath(path)
    record = load_manifest(root) if os.path.isdir(root) else None
    if record is None:
        return read_dataset(path, ReadOptions(need_images=False))
    dataset = read_with_errors(path)
    present = {sample.name for sample in dataset.samples}
    listed = [
        Sample(name, "", *entry.size, entry.source, split=entry.split, fold=entry.fold)
        for name, entry in record.images.items()
        if name not in present
    ]
    return replace(dataset, samples=(*dataset.samples, *listed), classes=dataset.classes or record.classes)


def identify_earlier(earlier: Sequence[Sample], samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """The earlier images with digests, which format version 1 did not store.

    Their files may have been renamed since. So one of `samples` that alone has the same boxes is believed first.
    """
    if all(old.origin.digest for old in earlier):
        return identify(earlier)

    def labels(sample: Sample) -> Hashable:
        return sample.boxes and not sample.origin.transform and (sample.width, labels_digest(sample.boxes))

    unknown = [old for old in earlier if not old.origin.digest]
    digests = {old.origin.photograph: new.origin.digest for old, new in unique_pairs(unknown, samples, labels)}
    known = []
    for old in earlier:
        if not old.origin.digest and (digest := digests.get(old.origin.photograph)):
            old = replace(old, digest=digest, origin=replace(old.origin, digest=digest))
        known.append(old)
    return identify(known)


def unique_pairs(
    first: Sequence[Sample], second: Sequence[Sample], key: Callable[[Sample], Hashable]
) -> list[tuple[Sample, Sample]]:
    """The images that share a key which only one photograph on each side has. An empty key pairs nothing."""

    def by_key(samples: Sequence[Sample]) -> dict[Hashable, Sample]:
        keyed = {(value, sample.origin.photograph): sample for sample in reversed(samples) if (value := key(sample))}
        counts = Counter(value for value, _ in keyed)
        return {value: sample for (value, _), sample in keyed.items() if counts[value] == 1}

    others = by_key(second)
    return [(sample, others[value]) for value, sample in by_key(first).items() if value in others]


def recognise(samples: Sequence[Sample], earlier: Sequence[Sample]) -> dict[Photograph, Sample]:
    """Each photograph's earlier self, by content. If a file was copied, the one that kept its name is the earlier one.

    Flips and tiles follow their photograph, so the first of them stands for it. Those that were edited in a converted
    copy each count as a photograph by now, and so share the earlier self of the one that they were made from.
    """
    waiting = {sample.origin.photograph: sample for sample in reversed(samples)}
    taken: set[Version] = set()
    found = {}
    clues: list[Callable[[Sample], Hashable]] = [
        lambda sample: sample.origin.photograph,
        lambda sample: posixpath.basename(sample.origin.name),
        lambda _: None,
    ]
    for clue in clues:
        candidates = defaultdict(list)
        for old in earlier:
            for digest in old.contents if old.origin.version not in taken else ():
                candidates[digest, clue(old)].append(old)
        for place, sample in sorted(waiting.items()):
            olds = (old for digest in sorted(sample.contents) for old in candidates.get((digest, clue(sample)), ()))
            if match := next((old for old in olds if old.origin.version not in taken), None):
                found[place] = match
                taken.add(match.origin.version)
                del waiting[place]
    by_content = {digest: old for old in reversed(earlier) for digest in old.contents}
    for place, sample in waiting.items():
        if sample.origin.made_from in by_content:
            found[place] = by_content[sample.origin.made_from]
    return found


def stand_ins(departed: Sequence[Sample]) -> list[Sample]:
    """Earlier images as the search for related ones takes them. One whose file is gone or changed has no `image`.

    After them comes one more for each photograph that was cut up, since only its signature shows it whole.
    """
    files = sorted({(sample.image, sample.embedded) for sample in departed})
    now = dict(zip(files, map_threads(lambda file: file_digest(*file), files, "Finding earlier images"), strict=True))
    samples = [
        replace(
            sample,
            image=sample.image if sample.digest and now[sample.image, sample.embedded] == sample.digest else "",
            origin=replace(sample.origin, root=str(sample.origin.version)),  # another image may have its path by now
            group=None,
        )
        for sample in departed
    ]
    tiles = (s for s in samples if s.origin.cut_from or (s.origin.transform and not s.origin.mirrored))
    cut = {tile.origin.photograph: tile for tile in tiles if tile.image}
    return [*samples, *(replace(sample, image="") for sample in cut.values())]


def history_after(placed: Iterable[Placed], samples: Sequence[Sample]) -> tuple[Placed, ...]:
    """What the next round must know of the earlier ones, and cannot tell from `samples`."""
    told = {(digest, sample.split) for sample in samples for digest in sample.contents}
    named = {sample.origin.name for sample in samples}
    history: dict[Hashable, Placed] = {}
    for entry in placed:
        old = entry.sample
        if old.contents:
            is_told = all((digest, old.split) in told for digest in old.contents)
        else:
            is_told = old.origin.name in named
        if not is_told and old.split != UNSPLIT:
            history.setdefault((old.digest or old.name, old.origin.transform, old.split, entry.learned), entry)
    return tuple(history.values())
