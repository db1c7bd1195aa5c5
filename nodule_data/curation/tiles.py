"""Overlapping tiles of large images. `geometry.box_to_original` leads back through `Sample.origin.transform`."""

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset
from nodule_data.curation.image_tiles import cut_tiles, grid
from nodule_data.curation.split.name_groups import distinct_names
from nodule_data.dataset.identity import with_signatures
from nodule_data.dataset.model import UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.progress import track

MIN_SIZE, MAX_OVERLAP = 32, 0.9


def check_tiling(size: int, overlap: float, empty: float) -> None:
    if size < MIN_SIZE or not 0 <= overlap <= MAX_OVERLAP or not 0 <= empty <= 1:
        raise NoduleError(
            f"Cannot tile with size {size}, overlap {overlap} and empty share {empty}. Give a size of {MIN_SIZE} px "
            f"or more, an overlap from 0 to {MAX_OVERLAP} and an empty share from 0 to 1."
        )


def tile(
    data: Data,
    size: int = 640,
    overlap: float = 0.2,
    empty: float = 0.1,
    seed: int = 0,
    *,
    options: ReadOptions | None = None,
) -> Dataset:
    """Cut images into tiles that overlap by at least the share `overlap`. A tile stays in its image's split.

    Of each image's tiles without a defect, the share `empty` is kept. Val and test keep them all, so that false
    alarms still count. Tiles that reach val or test later get the missing ones back then.
    """
    check_tiling(size, overlap, empty)
    dataset = _known_whole(read_dataset(data, options))
    samples: list[Sample] = []
    for sample in track(dataset.samples, "Tiling", len(dataset.samples)):
        windows = grid(sample.width, sample.height, size, overlap)
        share = 1 if sample.split in ("val", "test") else empty
        samples.extend(cut_tiles(sample, windows, share, seed) if len(windows) > 1 else [sample])
    tiled = replace(dataset, samples=distinct_names(samples, dataset.samples))
    message = (
        f"{len(dataset.samples):,} images with {dataset.box_count:,} boxes became {len(samples):,} tiles with "
        f"{tiled.box_count:,}. Every box is on a tile, and one in an overlap is on several."
    )
    return replace(
        tiled,
        findings=(*dataset.findings, Finding("tiled", "info", ", ".join(dataset.sources), message)),
        recipe={**dataset.recipe, "tile": {"size": size, "overlap": overlap, "empty": empty, "seed": seed}},
    )


def _known_whole(dataset: Dataset) -> Dataset:
    """Tiles do not show that two images are copies. So signatures are noted now, and groups for a split to come."""
    # These import numpy and OpenCV, which `convert` does not need otherwise.
    from nodule_data.curation.duplicates.survey import sign
    from nodule_data.curation.split.split import close_leaks

    if UNSPLIT in dataset.splits:
        return close_leaks(dataset)
    if all(sample.origin.signature or sample.origin.transform for sample in dataset.samples):
        return dataset
    return replace(dataset, samples=with_signatures(dataset.samples, sign(dataset.samples, dataset.intensity)))
