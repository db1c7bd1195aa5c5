"""The one image loader: upright, in RGB order, and mapped to 8 bits the same way everywhere."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from nodule_data.dataset.headers import image_bytes, read_header
from nodule_data.dataset.model import Intensity, Sample, Transform
from nodule_data.system.findings import NoduleError

# OpenCV's flags by reduction, for colour and for grey. Each applies the EXIF orientation and drops alpha.
_REDUCED = {
    2: (cv2.IMREAD_REDUCED_COLOR_2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
    4: (cv2.IMREAD_REDUCED_COLOR_4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
    8: (cv2.IMREAD_REDUCED_COLOR_8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
}
_FULL = (cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR, cv2.IMREAD_ANYDEPTH)
_INTENSITY_SAMPLE = 256

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # failures are raised, with the file's name


def _decode(data: bytes, name: str, reduce: int = 1, grey: bool = False) -> np.ndarray:
    flags = _REDUCED.get(reduce, _FULL)[grey]
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    except cv2.error as error:  # a damaged file gives None instead
        raise NoduleError(f"{name}: the image is too large to decode in this machine's memory. Cut it up.") from error
    if pixels is None:
        raise NoduleError(f"{name}: the image is corrupt or cut off. Copy it again from where it was taken.")
    return pixels


def file_pixels(sample: Sample, grey: bool = False) -> np.ndarray:
    """The whole file behind a sample, upright, at its own depth, grey or in OpenCV's BGR order."""
    return _decode(image_bytes(sample.image, sample.embedded), sample.image, grey=grey)


def transformed(pixels: np.ndarray, t: Transform | None) -> np.ndarray:
    if t is None:
        return pixels
    window = pixels[t.y : t.y + t.height, t.x : t.x + t.width]
    return cv2.flip(window, -1 if t.flip_h and t.flip_v else int(t.flip_h)) if t.flip_h or t.flip_v else window


def raw_pixels(sample: Sample, grey: bool = False) -> np.ndarray:
    """`file_pixels` with the sample's crop and flips applied."""
    return transformed(file_pixels(sample, grey), sample.transform)


def _to_bytes(pixels: np.ndarray, intensity: Intensity | None) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = intensity or (float(pixels.min()), float(pixels.max()))
    return ((pixels.astype(np.float32) - low) * (255 / (high - low or 1))).round().clip(0, 255).astype(np.uint8)


def to_rgb(pixels: np.ndarray, intensity: Intensity | None = None) -> np.ndarray:
    """Grey or BGR pixels of any depth as 8-bit RGB. A deep image with no `intensity` spans its own range."""
    return cv2.cvtColor(_to_bytes(pixels, intensity), cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)


def _reduction(width: int, height: int, long_side: int | None) -> int:
    return next((by for by in (8, 4, 2) if long_side and max(width, height) // by >= long_side), 1)


def load_image(
    sample: Sample, intensity: Intensity | None = None, long_side: int | None = None, grey: bool = False
) -> np.ndarray:
    """A sample as height x width x 3 bytes, or height x width if `grey`.

    With `long_side`, a JPEG may come back at a half, quarter or eighth of its size, but no smaller than that.
    """
    if sample.codec == "JPEG" and sample.transform is None:
        reduce = _reduction(sample.width, sample.height, long_side)
        pixels = _decode(image_bytes(sample.image, sample.embedded), sample.image, reduce, grey)
    else:
        pixels = raw_pixels(sample, grey)
    return _to_bytes(pixels, intensity) if grey else to_rgb(pixels, intensity)


def load_file(
    path: str | PathLike[str],
    intensity: Intensity | None = None,
    long_side: int | None = None,
    data: bytes | None = None,
) -> tuple[np.ndarray, tuple[int, int]]:
    """An image file as `load_image` gives it, and its full upright width and height. `data` is the file, if read."""
    header = read_header(str(path), data)
    data = Path(path).read_bytes() if data is None else data
    reduce = _reduction(header.width, header.height, long_side) if header.codec == "JPEG" else 1
    return to_rgb(_decode(data, str(path), reduce), intensity), (header.width, header.height)


def fit_intensity(samples: Iterable[Sample]) -> Intensity | None:
    """The range of values in the deep images, or None if there are none."""
    deep = [sample for sample in samples if sample.deep]
    if not deep:
        return None
    ranges = [(float(p.min()), float(p.max())) for p in map(raw_pixels, deep[:: 1 + len(deep) // _INTENSITY_SAMPLE])]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def encode_image(pixels: np.ndarray, extension: str) -> bytes:
    """Grey or BGR pixels as a file. JPEG keeps full quality and full colour resolution: defects are a few pixels."""
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, 100, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return bytes(cv2.imencode(extension, pixels, jpeg if extension == ".jpg" else [])[1])
