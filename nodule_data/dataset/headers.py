"""What an image file is, without decoding it."""

import io
import os
import struct
from typing import IO, TYPE_CHECKING, NamedTuple

import msgspec
import pybase64

from nodule_data.system.findings import NoduleError
from nodule_data.system.text import read_bytes, to_utf8

if TYPE_CHECKING:
    from PIL import Image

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
_JPEG_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
_JPEG_TABLES = (0xFFE0, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE)  # JFIF, quantisation, Huffman, restarts, comment
_EXIF_ORIENTATION = 0x0112
_TIFF_BITS, _TIFF_OFFSETS, _TIFF_COUNTS = 258, (273, 324), (279, 325)  # strips, else tiles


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
        with io.FileIO(path) if data is None else io.BytesIO(data) as file:
            return _plain_jpeg(file) or _parse(io.BufferedReader(file))
    except (OSError, ValueError, SyntaxError) as error:
        cause = f"the image cannot be read ({getattr(error, 'strerror', None) or error})"
    raise NoduleError(f"{path}: {cause}. Replace it or remove it.")


def _plain_jpeg(file: IO[bytes]) -> Header | None:
    """The usual case, a whole JPEG with no EXIF, in a fifth of Pillow's time. Anything else is left to Pillow."""
    head, at = file.read(1024), 2
    while head[:2] == b"\xff\xd8" and at + 10 <= len(head):
        marker, length, bits, height, width = struct.unpack_from(">HHBHH", head, at)
        if marker in _JPEG_FRAMES and bits == 8 and 0 < width * height <= MAX_PIXELS:
            file.seek(-2, os.SEEK_END)
            return Header(width, height, "JPEG", 1, False) if file.read() == _ENDINGS["JPEG"] else None
        if marker not in _JPEG_TABLES:
            break
        at += 2 + length
    return None


def _parse(file: IO[bytes]) -> Header:
    from PIL import Image

    # Pillow's default refuses a line-scan image of 180 megapixels. The limit here is checked below.
    Image.MAX_IMAGE_PIXELS = None
    Image.preinit()
    try:
        file.seek(0)
        image = Image.open(file, formats=_FORMATS)
    except (Image.UnidentifiedImageError, ImportError):  # once imported, Ultralytics goes on to try a HEIF plugin
        raise ValueError("it is empty, corrupt, or not a JPEG, PNG, BMP, TIFF or WebP") from None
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


def _ends_whole(image: "Image.Image", codec: str, file: IO[bytes]) -> bool:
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
