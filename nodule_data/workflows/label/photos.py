"""The user's folders of photographs, read again whenever labels were written to them."""

from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.annotation.unlabelled import labelled_sources, read_with_unlabelled
from nodule_data.converters.edit import no_editor
from nodule_data.converters.read import merge_datasets
from nodule_data.converters.table import format_named
from nodule_data.dataset.identity import identify, with_digest
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.runs.images import stamp
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath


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
            samples=samples,
            classes=tuple(dict.fromkeys(dataset.classes)),
            originals=labelled_sources(dataset, self._options),
        )
