"""An image that a person has edited in a converted copy has that copy as its source, for fixes as for `retrain`."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.annotation.edits import Edits
from nodule_data.converters.read import read_with_errors
from nodule_data.dataset.identity import find_again
from nodule_data.dataset.manifest import load_manifest
from nodule_data.dataset.model import Dataset, Origin, Sample, Transform
from nodule_data.system.output import MANIFEST

_View = tuple[tuple[str, str], str | None, Transform | None]  # a photograph, its digest, and the part that is shown


def with_present_origins(dataset: Dataset, samples: Sequence[Sample]) -> list[Sample]:
    """Samples of `dataset`. One that has been edited in a copy since then gets its origin there."""
    copies = (root for root in dataset.originals if os.path.isfile(os.path.join(root, MANIFEST)))
    moved = {view: origin for root in copies for view, origin in _taken_over(root).items()}

    def present(origin: Origin) -> Origin:
        if same := moved.get((origin.photograph, origin.digest, origin.transform)):
            return same
        whole = moved.get((origin.photograph, origin.digest, None))  # training may have flipped it
        return replace(whole, transform=origin.transform) if whole else origin

    return [replace(sample, origin=present(sample.origin)) for sample in samples]


def following_copies(edits: Edits) -> Edits:
    samples = with_present_origins(edits.dataset, [image.sent for image in edits.images])
    images = (replace(image, sent=sent) for image, sent in zip(edits.images, samples, strict=True))
    return replace(edits, images=tuple(images))


def _taken_over(root: str) -> dict[_View, Origin]:
    """The images of a copy that it has become the source of, by what they were written from."""
    record = load_manifest(root)
    if record is None or not record.files:
        return {}
    own = [sample for sample in read_with_errors(root).samples if sample.origin.root == root]
    found = find_again((Origin(root, name, "", digest=record.files.get(name)) for name in record.images), own)
    sources = ((record.images[name].source, sample) for name, sample in found.items())
    return {(source.photograph, source.digest, source.transform): sample.origin for source, sample in sources}
