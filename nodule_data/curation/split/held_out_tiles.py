"""Give back the empty tiles that `tile` left out, once their image is in val or test. False alarms happen there."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from nodule_data.converters.read import read_dataset
from nodule_data.curation.image_tiles import cut_tiles, grid
from nodule_data.curation.split.name_groups import distinct_names
from nodule_data.dataset.identity import find_again
from nodule_data.dataset.model import Dataset, Origin, Sample
from nodule_data.system.findings import Finding, NoduleError

_HELD_OUT = ("val", "test")


def with_held_out_tiles(before: Dataset, after: Dataset) -> Dataset:
    """`after`, a new split of `before`, with every empty tile of the images that it has newly held out."""
    step = after.recipe.get("tile")
    if not step or step["empty"] == 1:
        return after
    whole = {sample.origin.photograph for sample in before.samples if sample.split in _HELD_OUT}
    thinned: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for sample in after.samples:
        if sample.split in _HELD_OUT and _is_tile(sample, step["size"]) and sample.origin.photograph not in whole:
            thinned[sample.origin.photograph].append(sample)
    originals = _originals(after, [tiles[0].origin for tiles in thinned.values()])
    added = [tile for key, image in originals.items() for tile in _missing(image, thinned[key], step)]
    findings = []
    if lost := [name for root, name in thinned if (root, name) not in originals]:
        message = (
            f"is one of {len(lost):,} held-out images that lost most of their empty tiles and whose originals are gone "
            "or changed, so the scores show too few false alarms. Split the originals first, then tile them."
        )
        findings.append(Finding("missing-tiles", "warning", lost[0], message))
    samples = distinct_names((*after.samples, *added), after.samples)
    return replace(after, samples=samples, findings=(*after.findings, *findings))


def _is_tile(sample: Sample, size: int) -> bool:
    """An image that was smaller than a tile stayed whole, and only its flips have a transform."""
    window = sample.origin.transform
    return window is not None and not sample.origin.mirrored and size in (window.width, window.height)


def _originals(dataset: Dataset, origins: list[Origin]) -> dict[tuple[str, str], Sample]:
    """The user's own images, as far as they can still be read."""
    found: dict[tuple[str, str], Sample] = {}
    for root in sorted({origin.root for origin in origins} & dataset.originals.keys()):
        with suppress(NoduleError):
            source = dataset.originals[root]
            samples = read_dataset(source.path, source.options).samples
            again = find_again((origin for origin in origins if origin.root == root), samples)
            found |= {(root, name): sample for name, sample in again.items()}
    return found


def _missing(original: Sample, tiles: list[Sample], step: dict[str, Any]) -> Iterator[Sample]:
    present, model = {tile.origin.transform for tile in tiles}, tiles[0]
    folder = model.name[: model.name.rfind("/") + 1]
    for tile in cut_tiles(original, grid(original.width, original.height, step["size"], step["overlap"]), 1, 0):
        if tile.origin.transform not in present and not tile.boxes:
            name, origin = folder + tile.name.rpartition("/")[2], replace(model.origin, transform=tile.origin.transform)
            yield replace(tile, name=name, origin=origin, split=model.split, group=model.group, fold=model.fold)
