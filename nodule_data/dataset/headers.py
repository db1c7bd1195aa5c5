"""What an image file is, without decoding it."""

import io
import os
from typing import IO, NamedTuple

import msgspec
import pybase64
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin  # noqa: F401  (registers the common codecs)

from nodule_data.dataset.findings import NoduleError
from nodule_data.dataset.text import read_bytes, to_utf8

# Pillow's codec names, each with its extensions, the usual one first.
CODECS = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
IMAGE_EXTENSIONS = frozenset(extension for extensions in CODECS.values() for extension in extensions)
MAX_PIXELS = 2**30  # OpenCV's own limit

_FORMATS = tuple(CODECS)
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_EXIF_ORIENTATION = 0x0112
_TIFF_BITS, _TIFF_OFFSETS, _TIFF_COUNTS = 258, (273, 324), (279, 325)  # strips, else tiles

# Pillow's default refuses a line-scan image of 180 megapixels. It warns above this number and stops at twice it.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)


class Header(NamedTuple):
    width: int  # upright
    height: int
    codec: str
    orientation: int
    deep: bool


class _Embedded(msgspec.Struct, rename="camel"):
    image_data: str


def image_bytes(path: str, embedded: bool = False) -> bytes:
    """The encoded image in an image file, or in a Labelme file's `imageData`."""
    try:
        data = read_bytes(path)
        if not embedded:
            return data
        # Base64 is ASCII in every legacy encoding, so which one the labels use does not matter here.
        return pybase64.b64decode(msgspec.json.decode(to_utf8(data, "latin-1"), type=_Embedded).image_data)
    except (OSError, ValueError) as error:
        raise NoduleError(f"{path}: cannot read the image ({error}). Was it moved or changed?") from error


def read_header(path: str, data: bytes | None = None) -> Header:
    """The header of the image at `path`, or in `data`. A file that is cut off is an error."""
    try:
        with open(path, "rb") if data is None else io.BytesIO(data) as file:
            return _parse(file)
    except Image.UnidentifiedImageError:
        cause = "the image is empty, corrupt, or not a JPEG, PNG, BMP, TIFF or WebP"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = f"the image cannot be read ({getattr(error, 'strerror', None) or error})"
    raise NoduleError(f"{path}: {cause}. Replace it or remove it.")


def _parse(file: IO[bytes]) -> Header:
    image = Image.open(file, formats=_FORMATS)
    codec = "JPEG" if image.format == "MPO" else str(image.format)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels")
    orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if "exif" in image.info or codec == "TIFF" else 1
    if orientation not in range(1, 9):
        orientation = 1
    if orientation > 4 and codec != "TIFF":  # Pillow reports a TIFF's size upright already
        width, height = height, width
    if codec == "TIFF":
        deep = max(image.tag_v2.get(_TIFF_BITS, (1,))) > 8  # type: ignore[attr-defined]
    else:
        deep = codec == "PNG" and ";16" in str(image.tile[0].args)
    if not _ends_whole(image, codec, file):
        image.load()  # cameras append data after the end marker, so only decoding tells
    return Header(width, height, codec, orientation, deep)


def _ends_whole(image: Image.Image, codec: str, file: IO[bytes]) -> bool:
    if ending := _ENDINGS.get(codec):
        file.seek(-len(ending), os.SEEK_END)
        return file.read() == ending
    size = file.seek(0, os.SEEK_END)
    if codec == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        offsets, counts = (tags.get(strips) or tags.get(tiles) for strips, tiles in (_TIFF_OFFSETS, _TIFF_COUNTS))
        return bool(offsets and counts) and max(map(sum, zip(offsets, counts, strict=False))) <= size
    file.seek(2)
    return codec == "BMP" and 0 < int.from_bytes(file.read(4), "little") <= size
