"""Which image and which class another detector's output means."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq

from nodule_data.dataset.model import Dataset
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

# A file name, else an image id.
ImageKey = tuple[str | None, int | str | None]

_SHOWN = 10


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(str, names[:_SHOWN])) + more


def numbered(names: Mapping[int, str]) -> str:
    return listed([f"{number}={label}" for number, label in names.items()])


def unknown_images(source: object, names: Sequence[object], dataset: Dataset) -> NoduleError:
    example = f" Its images are named like {dataset.samples[0].name}." if dataset.samples else ""
    return NoduleError(
        f"{source}: {len(names):,} of the images predicted are not in the data: {listed(names)}. "
        f"Give the data that they were made for (with --unlabelled good, if these have no annotation file).{example}"
    )


def category_names(dataset: Dataset) -> dict[int, str]:
    """COCO's category ids: the source's own, else from 1 in class order, as `convert --to coco` numbers them."""
    own = dataset.category_ids if dataset.format == "coco" else {}
    return dict(own or enumerate(dataset.classes, 1))


def _parts(name: str) -> list[str]:
    """A path from its file name upwards."""
    return name.replace("\\", "/").split("/")[::-1]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


class ImageFinder:
    """Finds images by name, by another machine's path, or by id. `split` settles what would be ambiguous."""

    def __init__(self, dataset: Dataset, split: str | None, source: object, skip_unknown: bool = False) -> None:
        self._dataset, self._split, self._source, self._skip_unknown = dataset, split, source, skip_unknown
        self._by_name = {sample.name: position for position, sample in enumerate(dataset.samples)}

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for name, position in self._by_name.items():
            found[_stem(_parts(name)[0])].append(position)
        return found

    @cached_property
    def _by_coco_id(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for position, sample in enumerate(self._dataset.samples):
            if sample.coco_id is not None:
                found[str(sample.coco_id)].append(position)
        return found

    @cached_property
    def _by_stem_as_id(self) -> dict[str, list[int]]:
        """Ultralytics gives the stem as the id, and as a number where it can."""
        found: dict[str, list[int]] = defaultdict(list)
        for stem, positions in self._by_stem.items():
            for key in {stem, stem.lstrip("0") or "0"} if stem.isdigit() else {stem}:
                found[key] += positions
        return found

    def _by_path(self, name: str) -> list[int]:
        if name in self._by_name:
            return [self._by_name[name]]
        file, *folders = _parts(name)
        likeness = {}
        for position in self._by_stem.get(_stem(file)) or self._by_stem.get(file) or ():
            own_file, *own_folders = _parts(self._dataset.samples[position].name)
            likeness[position] = sum(takewhile(bool, map(eq, folders, own_folders))), own_file == file
        best = max(likeness.values(), default=None)
        return [position for position in likeness if likeness[position] == best]

    def _find(self, key: ImageKey, by_id: dict[str, list[int]]) -> int:
        name, image_id = key
        samples = self._dataset.samples
        found = by_id.get(str(image_id), []) if name is None else self._by_path(name)
        if len(found) > 1:
            found = [position for position in found if samples[position].split == self._split] or found
        if len(found) > 1:
            one_split = len({samples[position].split for position in found}) == 1
            remedy = "Name each image by its path in the data." if one_split else "Say which with --split."
            raise NoduleError(
                f"{self._source}: {_describe(key)} could be {listed([samples[p].name for p in found])}. {remedy}"
            )
        return found[0] if found else -1

    def as_stems(self, keys: Iterable[ImageKey]) -> list[int]:
        """The positions that the keys have if their ids are stems; -1 for one that is no stem."""
        return [self._by_stem_as_id.get(str(image_id), [-1])[-1] for _, image_id in keys]

    def positions(self, keys: Sequence[ImageKey]) -> list[int]:
        """The position of each distinct key's image. One that is unknown is an error, or -1 if those are skipped."""
        # A file's ids are all of one kind: a stem such as 7 may also be the COCO id of another image.
        ids = {str(image_id) for name, image_id in keys if name is None}
        by_id = self._by_coco_id
        if not ids <= by_id.keys():
            by_id = max(by_id, self._by_stem_as_id, key=lambda index: len(ids & index.keys()))
        found = {key: self._find(key, by_id) for key in keys}
        if unknown := [_describe(key) for key, position in found.items() if position < 0]:
            if not self._skip_unknown:
                raise unknown_images(self._source, unknown, self._dataset)
            log.warning(
                "%s: left out the predictions for images that are not in the data: %s.", self._source, listed(unknown)
            )
        owners: dict[int, ImageKey] = {}
        for key, position in found.items():
            if position >= 0 and (other := owners.setdefault(position, key)) != key:
                raise NoduleError(
                    f"{self._source}: {_describe(other)} and {_describe(key)} both lead to "
                    f"{self._dataset.samples[position].name}. Leave out the one that is not in the data."
                )
        return list(found.values())


def _describe(key: ImageKey) -> str:
    return f"image_id {key[1]}" if key[0] is None else key[0]
