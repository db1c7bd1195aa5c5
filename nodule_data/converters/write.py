"""Write a dataset as a folder in any format."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from nodule_data.converters.fold_lists import write_fold_lists
from nodule_data.converters.output_names import is_rendered, output_names
from nodule_data.converters.table import WRITERS, writer_named
from nodule_data.converters.tree import extension
from nodule_data.dataset.geometry import ROUNDING_PX
from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.identity import digest_of, file_digest, identify, with_digest
from nodule_data.dataset.makers import HOLD_MAKERS, write_notes
from nodule_data.dataset.manifest import save_manifest, without_crowds
from nodule_data.dataset.model import UNSPLIT, Box, Dataset, Sample
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath, staged_folder
from nodule_data.system.parallel import map_processes, map_threads

if TYPE_CHECKING:
    import numpy as np

ImageMode = Literal["copy", "link", "none"]
_can_reflink = True


def write_dataset(
    dataset: Dataset,
    out: StrPath,
    to: str,
    images: ImageMode = "copy",
    overwrite: bool = False,
) -> Dataset:
    """Write `dataset` to the folder `out`, whole or not at all, and return it as it now stands there.

    Unlabelled images are left out: in a written dataset they would pass for good ones.
    """
    writer = writer_named(to)
    if images not in ("copy", "link", "none"):
        raise NoduleError(f"Unknown image mode {images!r}. The modes are: copy, link, none.")
    sources = [sample for sample in dataset.samples if sample.labelled]
    if any(sample.split != UNSPLIT for sample in sources) and images == "none":  # a later round must know them
        sources = list(identify(sources))
    names = output_names(sources, writer.image_folder)
    root = os.path.join(os.path.realpath(out), "")
    samples = [
        replace(
            sample,
            name=name,
            image=root + name.replace("/", os.sep),
            transform=None,
            embedded=False,
            orientation=1,
            digest=None,
        )
        for sample, name in zip(sources, names, strict=True)
    ]
    changes: list[Finding] = []
    if writer.redraw:
        redrawn = map_threads(partial(writer.redraw, dataset.classes), samples, "Drawing")
        samples, changes = [sample for sample, _ in redrawn], [finding for _, own in redrawn for finding in own]
    written = replace(dataset, samples=tuple(samples), format=to, sources=(os.path.dirname(root),), category_ids={})
    with staged_folder(out, overwrite, {*dataset.sources, *(sample.origin.root for sample in sources)}) as folder:
        if written.intensity is None and any(sample.deep for sample in sources):
            from nodule_data.dataset.pixels import fit_intensity

            written = replace(written, intensity=fit_intensity(sources))
        digests: dict[str, str] = {}
        if images != "none" or writer.sidecar:
            class_ids = {name: i for i, name in enumerate(dataset.classes)}
            job = partial(_write_copies, str(folder), to, class_ids, images, sources, samples)
            run = map_threads if any(map(is_rendered, sources)) and images != "none" else map_processes
            jobs = _by_file(sources)
            for positions, (read, files) in zip(jobs, run(job, jobs, "Writing"), strict=True):
                digests |= files
                for i in positions if read else ():
                    origin = with_digest(sources[i], read).origin
                    samples[i] = replace(samples[i], digest=files.get(names[i]), origin=origin)
            written = replace(written, samples=tuple(samples))
        write_fold_lists(written, folder)
        writer.write_index(written, folder)
        if to not in HOLD_MAKERS:
            write_notes(folder, samples)
        save_manifest(folder, written, digests, writer.holds_crowds)
    return replace(written, findings=(*dataset.findings, *_losses(dataset, to), *changes, *writer.warnings(written)))


def _by_file(samples: list[Sample]) -> list[list[int]]:
    """The tiles and flips of one file are one job, so that it is decoded once."""
    jobs = defaultdict(list)
    for i, sample in enumerate(samples):
        jobs[sample.image].append(i)
    return list(jobs.values())


def _write_copies(
    folder: str,
    to: str,
    class_ids: dict[str, int],
    images: ImageMode,
    sources: list[Sample],
    samples: list[Sample],
    positions: list[int],
) -> tuple[str | None, dict[str, str]]:
    """Returns the digest of the image that was read, and by name those of the files that were written."""
    pixels, first = None, sources[positions[0]]
    read, files, writer = first.digest, {}, writer_named(to)
    for i in positions:
        if images != "none":
            path = _prepared(folder, samples[i].name)
            data, pixels = place_image(sources[i], path, images == "link", pixels)
            files[samples[i].name] = digest = digest_of(data)
            read = read or (file_digest(first.image, first.embedded) if is_rendered(sources[i]) else digest)
        if writer.sidecar:
            held = samples[i] if writer.holds_crowds else without_crowds(samples[i])
            name, content = writer.sidecar(held, class_ids)
            _put(_prepared(folder, name), content)
            files[name] = digest_of(content)
    return read, files


def _put(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def _prepared(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if not os.path.isdir(parent := os.path.dirname(path)):
        os.makedirs(parent, exist_ok=True)
    return path


def place_image(
    sample: Sample, path: str, link: bool = False, pixels: "np.ndarray | None" = None
) -> "tuple[bytes, np.ndarray | None]":
    """Put the sample's image at `path`, upright and transformed; byte for byte where nothing changes.

    Returns its bytes, and the file's pixels if it needed them, to be passed in with the next copy of that file.
    """
    if is_rendered(sample):
        from nodule_data.dataset.pixels import encode_image, file_pixels, transformed

        pixels = file_pixels(sample) if pixels is None else pixels
        data = encode_image(transformed(pixels, sample.transform), extension(path))
        _put(path, data)
        return data, pixels
    data = image_bytes(sample.image, sample.embedded)
    # Ultralytics rewrites a JPEG with data after its end marker, and through a link that would be the source.
    link = link and (sample.codec != "JPEG" or data.endswith(b"\xff\xd9"))
    if sample.embedded or not ((link and _linked(sample.image, path)) or _reflinked(sample.image, path)):
        _put(path, data)
    return data, pixels


def _reflinked(source: str, path: str) -> bool:
    """Copy without writing the bytes again, on the file systems that can."""
    global _can_reflink
    if _can_reflink:
        from reflink_copy import reflink

        try:
            reflink(source, path)
            os.chmod(path, 0o644)  # a reflink keeps a read-only source's mode
        except OSError:
            _can_reflink = False
    return _can_reflink


def _linked(source: str, path: str) -> bool:
    target = os.path.realpath(source)
    if os.name == "nt" and not os.access(target, os.W_OK):
        return False  # to delete the link later, the source would have to be made writable
    # A hard link outlasts renaming, moving or replacing the source. It fails for another drive, or another user's file.
    # Windows lets few users make a symbolic link.
    for link in (os.link, os.symlink):
        with suppress(OSError):
            link(target, path)
            return True
    return False


def _losses(dataset: Dataset, to: str) -> Iterator[Finding]:
    """What the output leaves out."""
    writer = writer_named(to)
    for sample in dataset.samples:
        if not sample.labelled:
            yield Finding("unlabelled", "warning", sample.name, "has no annotation: left out.")
        if not writer.holds_crowds and any(box.crowd for box in sample.boxes):
            message = f"{to} has no crowds or ignored regions. nodule-data keeps them, but other tools see background."
            yield Finding("crowd", "warning", sample.name, message)
    if not writer.holds_outlines:
        drawn = [s.name for s in dataset.samples for box in s.boxes if box.shapes and _has_outline(box)]
        if drawn:
            others = " or ".join(name for name, other in WRITERS.items() if other.holds_outlines)
            message = f"{len(drawn):,} polygons, masks or lines are written as boxes. To keep them, write {others}."
            yield Finding("outline-dropped", "warning", drawn[0], message)


def _has_outline(box: Box) -> bool:
    """COCO files often repeat a box as a polygon of its corners."""
    x0, y0, x1, y1 = box.xyxy
    shape, *others = box.shapes
    corners = all(min(abs(x - x0), abs(x - x1)) + min(abs(y - y0), abs(y - y1)) < ROUNDING_PX for x, y in shape.points)
    is_box = shape.kind == "rectangle" or (shape.kind == "polygon" and len(set(shape.points)) == 4 and corners)
    return bool(others) or not is_box
