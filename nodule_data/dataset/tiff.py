"""TIFF, header and pixels, by tifffile: OpenCV and Pillow each misread some of the kinds that cameras write."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

_ORIENTATION = 274
_BLANK_END = bytes(64)  # no compressed data ends like this

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # failures are raised, with the file's name


class Layout(NamedTuple):
    width: int  # as stored
    height: int
    orientation: int
    bits: int
    pages: int


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tifffile.TiffFile]:
    try:
        file.seek(0)
        with tifffile.TiffFile(file) as tiff:
            yield tiff
    except MemoryError:
        raise
    except Exception as error:  # tifffile and its codecs have no common error for a damaged file
        raise ValueError(f"the TIFF is corrupt or cut off: {error!s:.80}") from error


def read_layout(file: IO[bytes]) -> Layout:
    """Of the first page. Smaller copies of it, such as a thumbnail, do not count as pages."""
    with _opened(file) as tiff:
        page = tiff.pages.first
        ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]
        if not all(page.dataoffsets) or not all(page.databytecounts) or max(ends) > tiff.filehandle.size:
            raise ValueError("part of its pixels is missing")
        if page.compression != COMPRESSION.NONE:
            tiff.filehandle.seek(max(max(ends) - len(_BLANK_END), 0))
            if tiff.filehandle.read(len(_BLANK_END)) == _BLANK_END:
                raise ValueError("it ends in zeros")
        pages = sum(other.shape == page.shape for other in tiff.pages)
        orientation, bits = int(page.tags.valueof(_ORIENTATION, 1)), int(np.max(page.bitspersample))
        return Layout(int(page.imagewidth), int(page.imagelength), orientation, bits, pages)


def is_plain_lzw(data: bytes) -> bool:
    """Whether it is the common kind that OpenCV reads correctly too, and in two thirds of the time."""
    with _opened(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        return (
            page.compression == COMPRESSION.LZW
            and (page.photometric, page.axes) in ((PHOTOMETRIC.MINISBLACK, "YX"), (PHOTOMETRIC.RGB, "YXS"))
            and (page.dtype, page.bitspersample) in ((np.uint8, 8), (np.uint16, 16))
            and page.samplesperpixel in (1, 3)
            and page.tags.valueof(_ORIENTATION, 1) == 1
        )


def stored_values(data: bytes) -> np.ndarray:
    """The first page's numbers as they lie in the file: planes x rows x columns x channels."""
    with _opened(io.BytesIO(data)) as tiff:
        return tiff.pages.first.asarray(squeeze=False, maxworkers=1)[:, 0]


def as_picture(data: bytes, values: np.ndarray) -> np.ndarray:
    """`stored_values` as grey or RGB pixels in which more is brighter, at their own depth and without alpha."""
    with _opened(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        pixels = values[0] if len(values) == 1 else np.moveaxis(values[..., 0], 0, -1)
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            return colours.T.astype(np.uint8)[pixels[..., 0].astype(np.intp)]
        pixels, white = _usable(pixels, int(np.max(page.bitspersample)))
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return white - pixels[..., 0]
        if page.photometric == PHOTOMETRIC.SEPARATED:  # cyan, magenta, yellow and black
            return ((white - pixels[..., :3]) * (1 - pixels[..., 3:4] / white)).astype(pixels.dtype)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            import cv2

            return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]


def _usable(pixels: np.ndarray, bits: int) -> tuple[np.ndarray, float]:
    """The pixels in a type that OpenCV takes, and their greatest possible value."""
    if bits < 8:
        return pixels.astype(np.uint8) * (255 // (2**bits - 1)), 255
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels, 2**bits - 1
    pixels = pixels.astype(np.float32)
    known = np.isfinite(pixels)
    if not known.all():  # a height sensor writes NaN where it saw nothing
        pixels[~known] = pixels[known].min() if known.any() else 0
    return pixels, float(pixels.max())
