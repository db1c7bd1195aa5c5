"""A run's images, found again after their files were renamed."""

import logging
import os
from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.converters.tree import open_tree
from nodule_data.dataset.identity import digest_of, file_digest
from nodule_data.dataset.model import Dataset
from nodule_data.system.parallel import map_threads

log = logging.getLogger(__name__)


def stamp(path: str) -> str:
    """Stays the same while the file is left alone, which spares reading it. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return digest_of(f"{status.st_size} {status.st_mtime_ns} {status.st_ino}".encode())


def found_again(dataset: Dataset, stamps: Sequence[str]) -> Dataset:
    """Each `Sample.image` leads to the file that holds that image now. `stamps` are from when it was stored."""
    touched = {
        sample.image: sample.digest
        for sample, then in zip(dataset.samples, stamps, strict=False)
        if sample.digest and not sample.embedded and stamp(sample.image) != then
    }
    now = _digests(list(touched))
    lost = {path: digest for path, digest in touched.items() if now[path] != digest}
    if not lost:
        return dataset
    roots = [root for root in dataset.originals if any(path.startswith(os.path.join(root, "")) for path in lost)]
    intact = {sample.image for sample in dataset.samples} - touched.keys()
    others = {path for root in roots if os.path.isdir(root) for path in open_tree(root).images} - intact - now.keys()
    places = {digest: path for path, digest in (_digests(sorted(others)) | now).items()}
    if changed := [path for path, digest in lost.items() if digest not in places and now[path]]:
        log.warning(
            "%s: is not the file that the run was trained with (%s such images), so its boxes may not fit.",
            changed[0],
            f"{len(changed):,}",
        )
    moved = {path: places[digest] for path, digest in lost.items() if digest in places}
    return replace(dataset, samples=tuple(replace(s, image=moved.get(s.image, s.image)) for s in dataset.samples))


def _digests(paths: list[str]) -> dict[str, str | None]:
    return dict(zip(paths, map_threads(file_digest, paths, "Finding the run's images"), strict=True))
