"""Fixes for a source that has moved on its own, or that was converted because its format cannot be edited."""

import os

from msgspec.structs import replace

from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.originals import source_of
from nodule_data.annotation.unlabelled import read_with_unlabelled
from nodule_data.converters.table import format_named
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST, StrPath


def redirected(edits: Edits, into: StrPath) -> Edits:
    """The same edits, for the dataset at `into`. Their images are found there by content."""
    origins = {image.sent.origin.root: image.sent.origin for image in edits.images}
    if not origins:
        return edits
    editable = {root for root, origin in origins.items() if format_named(origin.format).editor}
    stranded = [root for root in origins if root not in editable or not os.path.exists(root)] or list(origins)
    if len(stranded) > 1:
        raise NoduleError(f"--into {into}: names one source, but the fixes are for {' and '.join(stranded)}.")
    if os.path.isfile(manifest := os.path.join(into, MANIFEST)):
        raise NoduleError(f"{into}: is a converted copy. To make it a source of its own, delete {manifest}.")
    (old_root,) = stranded
    # A moved source is read as before. A converted one has had its options applied.
    options = source_of(edits.dataset, origins[old_root])[1] if old_root in editable else ReadOptions()
    originals = read_with_unlabelled(into, replace(options, format=None, skip_bad=True)).originals
    (root,) = originals

    def moved(image: ImageEdits) -> ImageEdits:
        origin = image.sent.origin
        if origin.root != old_root:
            return image
        annotation = origin.annotation and root + origin.annotation.removeprefix(old_root)
        return replace(image, sent=replace(image.sent, origin=replace(origin, root=root, annotation=annotation)))

    dataset = replace(edits.dataset, originals=edits.dataset.originals | originals)
    return replace(edits, dataset=dataset, images=tuple(map(moved, edits.images)))
