"""What an image file is, without decoding it."""

import io
import os
import struct
from typing import IO, NamedTuple

import msgspec
import pybase64

from nodule_data.system.findings import NoduleError
from nodule_data.system.text import read_bytes, to_utf8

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

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP")
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_JPEG_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
_JPEG_TABLES = (0xFFE0, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE)  # JFIF, quantisation, Huffman, restarts, comment
_EXIF_ORIENTATION = 0x0112
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LATE_EXIF_BYTES = 2**16 + 2**12  # a PNG may have its EXIF block, of up to 64 KiB, after the pixels


class Header(NamedTuple):
    width: int  # upright
    height: int
    codec: str
    orientation: int
    deep: bool
    pages: int = 1  # only the first is read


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


def read_header(path: str, data: bytes | None = None, whole: bool = True) -> Header:
    """The header of the image at `path`, or in `data`. With `whole`, a file that is cut off is an error."""
    try:
        with io.FileIO(path) if data is None else io.BytesIO(data) as file:
            head = file.read(1024)
            if head.startswith(_TIFF_STARTS):
                return _tiff(io.BufferedReader(file))
            return _plain_jpeg(head, file) or _by_pillow(io.BufferedReader(file), whole)
    except (OSError, ValueError, SyntaxError) as error:
        cause = f"the image cannot be read ({getattr(error, 'strerror', None) or error})"
    raise NoduleError(f"{path}: {cause}. Replace it or remove it.")


def _plain_jpeg(head: bytes, file: IO[bytes]) -> Header | None:
    """The usual case, a whole JPEG with no EXIF, in a fifth of Pillow's time. Anything else is left to Pillow."""
    at = 2
    while head[:2] == b"\xff\xd8" and at + 10 <= len(head):
        marker, length, bits, height, width = struct.unpack_from(">HHBHH", head, at)
        if marker in _JPEG_FRAMES and bits == 8 and 0 < width * height <= MAX_PIXELS:
            file.seek(-2, os.SEEK_END)
            return Header(width, height, "JPEG", 1, False) if file.read(2) == _ENDINGS["JPEG"] else None
        if marker not in _JPEG_TABLES:
            break
        at += 2 + length
    return None


def _tiff(file: IO[bytes]) -> Header:
    from nodule_data.dataset.tiff import read_layout

    width, height, orientation, bits, pages = read_layout(file)
    return _upright(Header(width, height, "TIFF", orientation, bits > 8, pages))


def _upright(stored: Header) -> Header:
    if not 0 < stored.width * stored.height <= MAX_PIXELS:
        raise ValueError(f"{stored.width}x{stored.height} is empty, or past the limit of {MAX_PIXELS:,} pixels")
    if stored.orientation not in range(1, 9):
        return stored._replace(orientation=1)
    return stored._replace(width=stored.height, height=stored.width) if stored.orientation > 4 else stored


def _by_pillow(file: IO[bytes], whole: bool) -> Header:
    from PIL import Image

    # Pillow's default refuses a line-scan image of 180 megapixels. The limit here is checked below.
    Image.MAX_IMAGE_PIXELS = None
    Image.preinit()
    try:
        file.seek(0)
        image = Image.open(file, formats=_PILLOW_FORMATS)
    except (Image.UnidentifiedImageError, ImportError):  # once imported, Ultralytics goes on to try a HEIF plugin
        raise ValueError("it is empty, corrupt, or not a JPEG, PNG, BMP, TIFF or WebP") from None
    codec = "JPEG" if image.format == "MPO" else str(image.format)
    header = _upright(Header(*image.size, codec, 1, codec == "PNG" and ";16" in str(image.tile[0].args)))
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - (_LATE_EXIF_BYTES if codec == "PNG" else 2), 0))
    tail = file.read()
    if whole and not _ends_whole(codec, tail, size, file):
        image.load()  # cameras append data after the end marker, so only decoding tells
    # As in Labelme, an orientation in XMP counts only beside an EXIF block. Pillow decodes a PNG to reach a late one.
    if "exif" in image.info or b"eXIf" in tail:
        return _upright(header._replace(orientation=image.getexif().get(_EXIF_ORIENTATION, 1)))
    return header


def _ends_whole(codec: str, tail: bytes, size: int, file: IO[bytes]) -> bool:
    if codec in _ENDINGS:
        return tail.endswith(_ENDINGS[codec])
    file.seek(2)
    return codec == "BMP" and 0 < int.from_bytes(file.read(4), "little") <= size
