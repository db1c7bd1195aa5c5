"""An image is its content. The digest of its file knows it under any name.

Reading a dataset opens only the images' headers. The steps that store a record of images call `identify`.
An image that was saved anew is known by its signature, which `curation.duplicates` makes and compares.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.model import Origin, Sample
from nodule_data.system.findings import NoduleError
from nodule_data.system.own_work import digest_of
from nodule_data.system.parallel import map_threads

__all__ = ["digest_of", "file_digest", "find_again", "identify", "shows_original", "with_digest", "with_signatures"]


def file_digest(path: str, embedded: bool = False) -> str | None:
    """The digest of the image in a file as it is now. None if the file is gone or cannot be read."""
    try:
        return digest_of(image_bytes(path, embedded))
    except NoduleError:
        return None


def identify(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """The samples with `digest` and `origin.digest`. Digests that they have already are kept."""
    files = {(sample.image, sample.embedded) for sample in samples if sample.digest is None}
    files |= {(_original_file(s), False) for s in samples if s.origin.digest is None and not shows_original(s)}
    ordered = sorted(files)
    digests = dict(zip(ordered, map_threads(lambda file: file_digest(*file), ordered, "Identifying"), strict=True))
    identified = []
    for sample in samples:
        sample = with_digest(sample, sample.digest or digests[sample.image, sample.embedded])
        if sample.origin.digest is None and (digest := digests.get((_original_file(sample), False))):
            sample = replace(sample, origin=replace(sample.origin, digest=digest))
        identified.append(sample)
    return tuple(identified)


def with_digest(sample: Sample, digest: str | None) -> Sample:
    """The sample, once the digest of its file is known."""
    if sample.origin.digest is None and shows_original(sample):
        return replace(sample, digest=digest, origin=replace(sample.origin, digest=digest))
    return sample if sample.digest == digest else replace(sample, digest=digest)


def with_signatures(samples: Sequence[Sample], signatures: Iterable[bytes | None]) -> tuple[Sample, ...]:
    """An origin's signature is that of the whole photograph, so a tile's or a flip's own is not stored."""
    return tuple(
        sample if sample.origin.transform else replace(sample, origin=replace(sample.origin, signature=signature))
        for sample, signature in zip(samples, signatures, strict=False)
    )


def shows_original(sample: Sample) -> bool:
    """Whether the sample's file holds the whole photograph, and not a tile or flip that was written out."""
    return sample.transform == sample.origin.transform


def _original_file(sample: Sample) -> str:
    return os.path.join(sample.origin.root, sample.origin.name)


def find_again(
    origins: Iterable[Origin], samples: Sequence[Sample], fits: Callable[[Origin, Sample], bool] = lambda *_: True
) -> dict[str, Sample]:
    """By `Origin.name`: which of a source's `samples`, as read now, is each of the photographs that it once held.

    Among identical files, one whose labels it `fits` comes first, and then one with its name. If that leaves several,
    it is left out, as is one that was deleted or replaced.
    An origin with no digest, from a record of format version 1, is known by its name alone.
    """
    wanted = {origin.name: origin for origin in origins}
    named = identify([sample for sample in samples if sample.name in wanted])
    found = {
        sample.name: sample
        for sample in named
        if (origin := wanted[sample.name]).digest is None or (origin.digest == sample.digest and fits(origin, sample))
    }
    if lost := [origin for name, origin in wanted.items() if origin.digest and name not in found]:
        by_digest = defaultdict(list)
        for sample in identify([sample for sample in samples if sample.name not in found]):
            by_digest[sample.digest].append(sample)
        for origin in lost:
            same = by_digest[origin.digest]
            same = [s for s in same if fits(origin, s)] or same
            same = [s for s in same if s.name == origin.name] or same
            same = [s for s in same if os.path.basename(s.name) == os.path.basename(origin.name)] or same
            if len(same) == 1:
                found[origin.name] = same[0]
    return found
