"""The user's own files behind a dataset, read as they are now."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from nodule_data.converters.class_names import unify
from nodule_data.converters.read import read_with_errors
from nodule_data.curation.clipped_boxes import cut_box
from nodule_data.curation.image_tiles import cut_boxes
from nodule_data.dataset.geometry import same_box, same_labels
from nodule_data.dataset.identity import find_again
from nodule_data.dataset.model import Box, Dataset, Origin, Sample, Transform
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError


class Original(NamedTuple):
    path: str
    options: ReadOptions
    dataset: Dataset
    samples: dict[str, Sample]  # by the name that each had then. One that was deleted or replaced is missing


def source_of(dataset: Dataset, origin: Origin) -> tuple[str, ReadOptions]:
    """What was read to get an image, and how."""
    source = dataset.originals.get(origin.root)
    return (source.path, source.options) if source else (origin.root, ReadOptions(format=origin.format))


def read_originals(dataset: Dataset, samples: Iterable[Sample]) -> dict[str, Original]:
    """The sources of `samples` by their roots, with unlabelled images, and with classes spelt as in `dataset`."""
    by_root, views = defaultdict(list), {}
    for sample in samples:
        by_root[sample.origin.root].append(sample.origin)
        views[sample.origin.photograph] = sample

    def same_boxes(origin: Origin, original: Sample) -> bool:
        copy = views[origin.photograph]
        return same_labels(copy.boxes, cut_boxes(original, t) if (t := copy.origin.transform) else original.boxes)

    originals = {}
    for root, origins in by_root.items():
        path, options = source_of(dataset, origins[0])
        if not os.path.exists(path):
            raise NoduleError(
                f"{path}: the labels came from here, but it is gone. Put it back, or give `apply` its new place "
                "with --into."
            )
        options = replace(options, unlabelled="keep", need_images=True)
        now = read_with_errors(path, options)
        spelt, classes, _, _ = unify(list(now.samples), now.classes, dataset.classes, {})
        now = replace(now, samples=tuple(spelt), classes=classes)
        originals[root] = Original(path, options, now, find_again(origins, spelt, same_boxes))
    return originals


def in_frame(original: Sample, transform: Transform | None) -> list[Box]:
    """The original's boxes as a flipped or cut copy shows them, slivers included."""
    if transform is None:
        return list(original.boxes)
    return [piece for box in original.boxes if (piece := cut_box(box, transform))]


def fits(original: Sample, copy: Sample) -> bool:
    """False if the image was replaced by one of another size, which is all that shows where it has no digest."""
    if (t := copy.origin.transform) is None:
        return (original.width, original.height) == (copy.width, copy.height)
    return t.x + t.width <= original.width and t.y + t.height <= original.height


def refreshed(copy: Sample, originals: dict[str, Original]) -> Sample | None:
    """The image with the labels that its source has now. None if the source no longer has that image."""
    original = originals[copy.origin.root].samples.get(copy.origin.name)
    if original is None or not fits(original, copy):
        return None
    if copy.image == os.path.normpath(os.path.join(copy.origin.root, copy.origin.name)):
        copy = replace(copy, image=original.image)  # which may have a new name
    transform, boxes = copy.origin.transform, original.boxes
    if not original.origin.annotation:
        return replace(copy, origin=replace(copy.origin, digest=original.digest))
    if transform:
        shown = {box.id for box in cut_boxes(original, transform)}
        pieces = in_frame(original, transform)
        boxes = tuple(p for p in pieces if p.id in shown or any(same_box(p, box) for box in copy.boxes))
    return replace(copy, boxes=boxes, labelled=True, origin=replace(original.origin, transform=transform))
