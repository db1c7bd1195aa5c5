"""A Labelme folder of images to fix. Its manifest records what was sent."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.annotation.suggestions import Suggestion
from nodule_data.converters.labelme.writer import encode, encode_box, encode_boxes
from nodule_data.converters.output_names import output_names
from nodule_data.converters.tree import stem
from nodule_data.converters.write import place_image
from nodule_data.dataset.geometry import corners
from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import Box, Dataset, Sample, Shape
from nodule_data.system import records
from nodule_data.system.output import MANIFEST, StrPath, staged_folder
from nodule_data.system.own_work import files_in, is_litter
from nodule_data.system.parallel import map_threads

# Labelme keeps the keys that it does not know, so they lead from a shape back to what it was sent as.
BOX_KEY, SUGGESTION_KEY = "nodule_id", "nodule_suggestion"
ACCEPT = "accept"  # a flag on a suggestion
ACCEPT_ALL, HARD, GOOD = "accept all suggestions", "hard example", "no defects"  # flags on an image
STORE = ".applied"  # in the folder: the backups, and what was merged

_SHOWN_AS_IS = ("JPEG", "PNG", "BMP")
_HALO_PX = 3  # a suggestion about a label is drawn round it, so that both can be seen and picked


class Offer(NamedTuple):
    """An image to send."""

    sample: Sample
    suggestions: Sequence[Suggestion]


class Page(Struct, frozen=True, omit_defaults=True):
    image: str  # its file in the folder
    sample: Sample
    suggestions: tuple[Suggestion, ...] = ()

    @property
    def file(self) -> str:
        return f"{stem(self.image)}.json"


class Sent(records.Record, tag="fixes"):
    """The folder's `nodule-data.json`."""

    batch: str
    data: Dataset  # without its samples
    pages: list[Page]
    model: str = "unknown"  # that made the suggestions


def is_fix_folder(path: StrPath) -> bool:
    return records.folder_kind(path) == "fixes"


def added_files(folder: StrPath) -> list[str]:
    """What somebody has put in a folder of fixes. `apply` carries none of it to the sources."""
    pages = records.load(Path(folder, MANIFEST), Sent).pages
    own = {MANIFEST, *(name for page in pages for name in (page.image, page.file))}
    names = (name for name, _ in files_in(Path(folder).resolve()))
    return sorted(name for name in names if not (name in own or name.startswith(f"{STORE}/") or is_litter(name)))


def write_folder(
    out: StrPath,
    dataset: Dataset,
    images: Sequence[Offer],
    ranked: bool,
    overwrite: bool,
    model: str = "",
) -> Sent:
    """With `ranked`, file names start with a number, since Labelme lists files by name.

    Before `overwrite`, the caller checks that a folder of fixes at `out` has been applied.
    """
    samples = identify([sample for sample, _ in images])
    names = image_names(samples)
    pages = []
    for rank, (name, sample, (_, suggestions)) in enumerate(zip(names, samples, images, strict=True), 1):
        name = f"{rank:0{len(str(len(names)))}}_{name}" if ranked else name
        if len({box.id for box in sample.boxes if box.id >= 0}) < len(sample.boxes):
            sample = replace(sample, boxes=tuple(replace(box, id=id) for id, box in enumerate(sample.boxes)))
        pages.append(Page(name, sample, tuple(suggestions)))
    sent = Sent(uuid.uuid4().hex, replace(dataset, samples=(), findings=()), pages, model)
    sources = {*dataset.sources, *(sample.origin.root for sample in samples)}
    with staged_folder(out, overwrite, sources, kind="fixes") as folder:
        map_threads(lambda page: _write_page(folder, page, dataset), pages, "Writing")
        records.save(folder / MANIFEST, sent, indent=False)
    return sent


def _shown_as_is(sample: Sample) -> bool:
    return sample.codec in _SHOWN_AS_IS and not sample.deep


def image_names(samples: Sequence[Sample]) -> list[str]:
    """What each image is called in a folder for Labelme."""
    names = (name.lstrip("/") for name in output_names(samples, lambda _: ""))
    return [name if _shown_as_is(s) else f"{stem(name)}.png" for name, s in zip(names, samples, strict=True)]


def _write_page(folder: Path, page: Page, dataset: Dataset) -> None:
    write_image(folder, page, dataset)
    (folder / page.file).write_bytes(encode_page(page))


def write_image(folder: Path, page: Page, dataset: Dataset) -> None:
    if _shown_as_is(page.sample):
        place_image(page.sample, str(folder / page.image))
    else:  # in the 8 bits that the model sees
        from nodule_data.dataset.pixels import encode_image, load_image

        (folder / page.image).write_bytes(encode_image(load_image(page.sample, dataset.intensity)[..., ::-1], ".png"))


def label_records(sample: Sample) -> list[dict[str, Any]]:
    records = encode_boxes(sample.boxes, sample.width, sample.height)
    ids = (box.id for box in sample.boxes for _ in encode_boxes([box], sample.width, sample.height))
    return [record | {BOX_KEY: id} for record, id in zip(records, ids, strict=True)]


def encode_page(page: Page) -> bytes:
    records = label_records(page.sample)
    for number, suggestion in enumerate(page.suggestions):
        x0, y0, x1, y1 = suggestion.xyxy
        if suggestion.is_round_label:
            x0, y0 = max(x0 - _HALO_PX, 0), max(y0 - _HALO_PX, 0)
            x1, y1 = min(x1 + _HALO_PX, page.sample.width), min(y1 + _HALO_PX, page.sample.height)
        description = f"Suggested by the model ({suggestion.weight:.0%}). Tick '{ACCEPT}' if it is right."
        extra = {"description": description, "flags": {ACCEPT: False}, SUGGESTION_KEY: number}
        (shape,) = suggestion.box.shapes or (Shape("rectangle", corners((x0, y0, x1, y1))),)
        records += encode_box(Box(suggestion.shown_as, (x0, y0, x1, y1), shapes=(replace(shape, extra=extra),)))
    flags = [*[ACCEPT_ALL] * bool(page.suggestions), HARD if page.sample.labelled else GOOD]
    return encode(replace(page.sample, extra={"flags": dict.fromkeys(flags, False)}), page.image, records)
