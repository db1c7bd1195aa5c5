"""Frames from image files and folders that are listed once."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nodule_data.converters.tree import Tree
from nodule_data.dataset.headers import read_header
from nodule_data.dataset.identity import digest_of
from nodule_data.dataset.pixels import load_file
from nodule_data.inference.card import ModelCard
from nodule_data.line.frame import Frame, Frames, ImageFile, stamp_of
from nodule_data.line.sources.source import Context, Source
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

DWELL_S = 0.5  # on each image, when they are played to a person


# Pictures and videos that cannot be graded in a folder. Each may be a plate, so none is passed over.
_OTHER_PICTURES = ".avif .cr2 .dib .dng .exr .gif .heic .heif .j2k .jp2 .jpe .jxl .nef .pbm .pgm .pnm .ppm .raw .tga"
_VIDEOS = ".avi .flv .h264 .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv"
_WRONG_TYPE = "this type of picture cannot be graded. Save it as .jpg, .png, .bmp, .tif or .webp."
_REFUSED = dict.fromkeys(_OTHER_PICTURES.split(), _WRONG_TYPE) | dict.fromkeys(
    _VIDEOS.split(), "a video in a folder is not graded. Give it alone."
)


class Listing(NamedTuple):
    images: list[str]  # by name
    errors: list[Frame]  # for each file or place where a plate may lie unseen
    others: list[str]  # files that are no pictures


def list_folder(folder: str) -> Listing:
    """In and below a folder."""
    tree = Tree(os.path.normpath(folder))
    errors = [Frame(os.path.join(folder, found.file), error=found.message) for found in tree.findings]
    errors += [Frame(path, error="the link leads nowhere.") for path in tree.broken_links]
    others = []
    for kind, paths in tree.others.items():
        for path in paths:
            if cause := _REFUSED.get(kind) or (_is_unnamed_image(path) and _WRONG_TYPE):
                errors.append(Frame(path, error=cause))
            else:
                others.append(path)
    return Listing(tree.images, errors, others)


def _is_unnamed_image(path: str) -> bool:
    try:
        return not os.path.splitext(path)[1] and bool(read_header(path))
    except NoduleError:
        return False


def tell_passed_over(others: list[str]) -> None:
    if others:
        log.info("Files that are not pictures are skipped: %d, such as %s.", len(others), others[0])


def take_file(path: str) -> Frame:
    """A frame that holds the file's bytes, not yet decoded."""
    stamp = stamp_of(path)  # first, so that a change during the read shows as a newer stamp
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        return Frame(path, error=f"the image cannot be read ({error.strerror}).")
    if stamp is None:
        return Frame(path, error="the file was replaced while it was read.")
    return Frame(path, file=ImageFile(stamp, data, digest_of(data)))


def decoded(card: ModelCard, frame: Frame) -> Frame:
    """A JPEG is decoded no larger than the model needs."""
    if frame.error or frame.file is None:
        return frame
    path, data = frame.name, frame.file.data
    try:
        header = read_header(path, data, whole=False)
        if header.pages > 1:
            return frame.refused(f"it has {header.pages} pages. Save each as a file of its own.")
        long_side = max(card.scaled_size(*header[:2])) if card.scale else card.size
        pixels, size = load_file(path, card.intensity, long_side, data)
    except NoduleError as error:
        return frame.refused(str(error).removeprefix(f"{path}: "))
    return frame._replace(pixels=pixels, size=size, decoded_for=card)


def read_frame(card: ModelCard, path: str) -> Frame:
    return decoded(card, take_file(path))


class ImageFiles(Source):
    def __init__(self, names: list[str], every: float, order: Callable[[str], str]) -> None:
        """`order` brings the faces of each plate together."""
        self.folders = [name for name in names if os.path.isdir(name)]
        listed = [list_folder(name) if os.path.isdir(name) else Listing([name], [], []) for name in names]
        # A file may be given both alone and with its folder.
        once = {os.path.abspath(path): path for listing in listed for path in listing.images}
        self._paths = sorted(once.values(), key=order)
        self._errors = list({os.path.abspath(e.name): e for listing in listed for e in listing.errors}.values())
        tell_passed_over([path for listing in listed for path in listing.others])
        self._dwell = every or DWELL_S
        if not (self._paths or self._errors):
            raise NoduleError(f"{', '.join(names)}: holds no images. To wait for them, pass --watch.")

    def frames(self, context: Context) -> Frames:
        yield from self._errors
        for number, frame in enumerate(ahead(partial(read_frame, context.card), self._paths)):
            if context.pace:
                context.pace(number * self._dwell)  # a file is graded even if it is late
            yield frame
