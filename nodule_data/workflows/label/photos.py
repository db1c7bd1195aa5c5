"""The user's folders of photographs, read again whenever labels were written to them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from nodule_data.annotation.unlabelled import labelled_sources, read_with_unlabelled
from nodule_data.converters.edit import no_editor
from nodule_data.converters.read import merge_datasets
from nodule_data.converters.table import format_named, reader_named
from nodule_data.dataset.identity import identify, with_digest
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.images import stamp
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath

NAME_CLASH = "name-clash"


def _name_clashes(samples: Sequence[Sample]) -> Iterator[Finding]:
    """Unlabelled photographs that would share their label file with another."""
    by_stem = defaultdict(list)
    for sample in samples:
        if reader_named(sample.origin.format).per_image:
            by_stem[os.path.splitext(sample.image)[0].lower()].append(sample)
    for alike in (alike for alike in by_stem.values() if len(alike) > 1):
        message = f"is not offered: {' and '.join(s.name for s in alike)} would share one label file. Rename one."
        yield from (Finding(NAME_CLASH, "warning", sample.name, message) for sample in alike if not sample.labelled)


class Photos:
    def __init__(self, paths: Sequence[StrPath], options: ReadOptions) -> None:
        self._paths, self._options = paths, options
        self._digests: dict[tuple[str, str], str | None] = {}  # by file and stamp, so that each is hashed once

    def read(self) -> Dataset:
        """Every image, labelled or not, with its digest."""
        parts = [read_with_unlabelled(path, self._options) for path in self._paths]
        for part in parts:
            if not format_named(part.format).editor:
                raise NoduleError(f"{part.sources[0]}: {no_editor(part.format)}")
        dataset = parts[0] if len(parts) == 1 else merge_datasets(parts)
        keys = [(sample.image, stamp(sample.image)) for sample in dataset.samples]
        pairs = zip(dataset.samples, keys, strict=True)
        samples = identify([with_digest(sample, sample.digest or self._digests.get(key)) for sample, key in pairs])
        self._digests = {key: sample.digest for key, sample in zip(keys, samples, strict=True)}
        return replace(
            dataset,
            findings=(*dataset.findings, *_name_clashes(samples)),
            samples=samples,
            classes=tuple(dict.fromkeys(dataset.classes)),
            originals=labelled_sources(dataset, self._options),
        )
