"""From an image file's bytes to upright pixels. Damage that a library would paint over is an error."""

import re

import cv2
import numpy as np
import simplejpeg

from nodule_data.dataset.headers import Header

_DAMAGED = "the image is corrupt or cut off"
# libjpeg's warnings for lost data. Its other warnings, such as an unknown JFIF version, leave the pixels whole.
_LOST = re.compile(r"premature end|bad Huffman code|bad arithmetic code|instead of RST", re.IGNORECASE)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd[0-79]")
_SLACK_BYTES = 32  # that some cameras leave after the last block
_AS_STORED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_FILLED = 0.95  # the share of a row that is not zero, in a picture with no black background

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # failures are raised, with the file's name


def decode(data: bytes, header: Header, reduce: int = 1, grey: bool = False) -> np.ndarray:
    """Grey or RGB pixels at their own depth. Only a JPEG is reduced. Raises `ValueError` for a damaged file.

    No library turns the image: they disagree on where an orientation may be written, so the header decides.
    """
    if header.codec == "JPEG":
        pixels = _jpeg(data, reduce, grey)
    elif header.codec == "TIFF":
        pixels = _tiff(data, grey)
    else:
        pixels = _by_opencv(data, grey)
        if header.codec == "BMP":
            top_down = int.from_bytes(data[22:26], "little", signed=True) < 0
            _check_filled(pixels if top_down else pixels[::-1])
    return _upright(pixels, header.orientation)


def _by_opencv(data: bytes, grey: bool) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _AS_STORED if grey else _AS_STORED | cv2.IMREAD_ANYCOLOR)
    except cv2.error as error:  # a damaged file gives None instead
        raise MemoryError from error
    if pixels is None:
        raise ValueError(_DAMAGED)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels)


def _jpeg(data: bytes, reduce: int, grey: bool) -> np.ndarray:
    """By simplejpeg, which reports libjpeg's warnings. OpenCV prints them, and fills in what is lost."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        grey = grey or colours == "Gray"
        pixels: np.ndarray = simplejpeg.decode_jpeg(
            data, "GRAY" if grey else "RGB", min_height=-(-height // reduce), min_width=-(-width // reduce)
        )
        return pixels[..., 0] if grey else pixels
    except ValueError as error:
        if _has_lost_data(data, str(error)):
            raise ValueError(f"{_DAMAGED} ({error})") from None
    return _by_opencv(data, grey)


def _has_lost_data(data: bytes, warning: str) -> bool:
    if not (left_over := _LEFT_OVER.search(warning)):
        return bool(_LOST.search(warning))
    # Damaged data fills the picture early, and leaves many bytes over. So does padding, but it starts at the very end.
    body = data[: data.rfind(b"\xff\xd9")]
    padding = len(body) - len(body.rstrip(b"\0"))
    return abs(int(left_over[1]) - padding) > _SLACK_BYTES


def _tiff(data: bytes, grey: bool) -> np.ndarray:
    from nodule_data.dataset import tiff

    if tiff.is_plain_lzw(data):
        return _by_opencv(data, grey)
    values = tiff.stored_values(data)
    _check_filled(values[-1])
    pixels = np.ascontiguousarray(tiff.as_picture(data, values))
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if grey and pixels.ndim == 3 else pixels


def _check_filled(rows: np.ndarray) -> None:
    """Windows gives a file its full size before it copies it, so a half-copied one ends in zeros.

    There the picture stops in the middle of a row. A black border starts with a row, and a black background fades in.
    """
    if rows[-1].any():
        return
    lit = np.asarray(np.atleast_3d(rows).any(axis=2))
    used = np.flatnonzero(lit.any(axis=1))
    if len(used) < 2:
        return
    before, last = lit[used[-1] - 1], lit[used[-1]]
    end = np.flatnonzero(last)[-1] + 1
    if end < len(last) and min(last[:end].mean(), before[:end].mean(), before[end:].mean()) >= _FILLED:
        raise ValueError("the image is only partly copied: the rest of the file is zeros")


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """EXIF's orientations 5 to 8 swap the axes. Then 2 and 6 mirror, 3 and 7 turn over, and 4 and 8 flip."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    flip = {1: 1, 2: -1, 3: 0}.get((orientation - 1) % 4)
    return pixels if flip is None else cv2.flip(pixels, flip)
