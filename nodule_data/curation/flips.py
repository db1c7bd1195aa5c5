"""Mirrored copies of images, with their boxes and shapes."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset
from nodule_data.curation.derived_boxes import DerivedBoxes
from nodule_data.curation.split.name_groups import distinct_names
from nodule_data.dataset.geometry import derive, transform_box
from nodule_data.dataset.model import SPLIT_ORDER, UNSPLIT, Dataset, Sample, Transform
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError

FLIPS = ("h", "v", "hv")


def parse_list(words: str | Iterable[str]) -> list[str]:
    parts = words.split(",") if isinstance(words, str) else words
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def parse_flips(flips: str | Iterable[str]) -> list[str]:
    parsed = parse_list(flips)
    if not parsed or not set(parsed) <= set(FLIPS):
        raise NoduleError(f"{','.join(parsed)!r}: not flips. Give one or more of {','.join(FLIPS)}.")
    return parsed


def flip(sample: Sample, how: str) -> Sample:
    """A copy mirrored left to right ("h"), top to bottom ("v") or both ways ("hv")."""
    transform = Transform(0, 0, sample.width, sample.height, "h" in how, "v" in how)
    boxes = DerivedBoxes(transform_box, sample.boxes, transform)
    return replace(derive(sample, transform, f"_{how}", ()), boxes=boxes)


def expand(
    data: Data,
    flips: str | Sequence[str] = FLIPS,
    splits: str | Sequence[str] = ("train",),
    *,
    options: ReadOptions | None = None,
) -> Dataset:
    """Add mirrored copies of the images in `splits`, or of all images if there are no splits.

    A copy keeps its original's split, group and origin, so a later split never parts them.
    """
    flips, splits = parse_flips(flips), parse_list(splits)
    dataset = read_dataset(data, options)
    findings = []
    if set(dataset.splits) == {UNSPLIT}:
        if splits != [UNSPLIT]:
            message = "has no splits, so every image was flipped. Use `split` on the result: it keeps copies together."
            findings.append(Finding("unsplit-flips", "warning", ", ".join(dataset.sources), message))
        splits = [UNSPLIT]
    missing = [name for name in splits if name not in dataset.splits]
    if missing == splits or set(missing) - set(SPLIT_ORDER):
        raise NoduleError(
            f"No split named {' or '.join(missing) or repr('')} to flip. "
            f"Give --flip-splits some of: {', '.join(dataset.splits)}."
        )
    present = set(map(view_of, dataset.samples))
    samples = []
    for sample in dataset.samples:
        samples.append(sample)
        for how in flips if sample.split in splits else ():
            copy = flip(sample, how)
            if (view := view_of(copy)) not in present:  # expanding twice adds nothing twice
                present.add(view)
                samples.append(copy)
    recipe = {**dataset.recipe, "expand": {"flips": flips, "splits": splits}}
    return replace(
        dataset,
        samples=distinct_names(samples, dataset.samples),
        findings=(*dataset.findings, *findings),
        recipe=recipe,
    )


def view_of(sample: Sample) -> tuple[tuple[str, str], Transform]:
    """The same for two images that show one part of one photograph, the same way up."""
    return sample.origin.photograph, sample.origin.transform or Transform(0, 0, sample.width, sample.height)
