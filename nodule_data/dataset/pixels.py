"""The one image loader: upright, in RGB order, and mapped to 8 bits the same way everywhere."""

from collections.abc import Iterable
from os import PathLike

import cv2
import numpy as np

from nodule_data.dataset.decoders import decode
from nodule_data.dataset.headers import Header, image_bytes, read_header
from nodule_data.dataset.model import Intensity, Sample, Transform
from nodule_data.system.findings import NoduleError

_INTENSITY_SAMPLE = 256


def _decode(data: bytes, name: str, long_side: int | None = None, grey: bool = False) -> tuple[np.ndarray, Header]:
    header = read_header(name, data, whole=False)
    reduce = next((by for by in (8, 4, 2) if long_side and max(header[:2]) // by >= long_side), 1)
    try:
        return decode(data, header, reduce, grey), header
    except ValueError as error:
        raise NoduleError(f"{name}: {error}. Copy it again from where it was taken.") from None
    except MemoryError as error:
        raise NoduleError(f"{name}: the image is too large to decode in this machine's memory. Cut it up.") from error


def file_pixels(sample: Sample, grey: bool = False) -> np.ndarray:
    """The whole file behind a sample, upright, at its own depth, grey or in OpenCV's BGR order."""
    pixels, _ = _decode(image_bytes(sample.image, sample.embedded), sample.image, grey=grey)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, pixels)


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


def _three_bytes(pixels: np.ndarray, intensity: Intensity | None) -> np.ndarray:
    """As `to_rgb`, for grey or RGB pixels."""
    return to_rgb(pixels, intensity) if pixels.ndim == 2 else _to_bytes(pixels, intensity)


def load_image(
    sample: Sample, intensity: Intensity | None = None, long_side: int | None = None, grey: bool = False
) -> np.ndarray:
    """A sample as height x width x 3 bytes, or height x width if `grey`.

    With `long_side`, a JPEG may come back at a half, quarter or eighth of its size, but no smaller than that.
    """
    data = image_bytes(sample.image, sample.embedded)
    pixels, _ = _decode(data, sample.image, None if sample.transform else long_side, grey)
    pixels = np.ascontiguousarray(transformed(pixels, sample.transform))
    return _to_bytes(pixels, intensity) if grey else _three_bytes(pixels, intensity)


def load_file(
    path: str | PathLike[str],
    intensity: Intensity | None = None,
    long_side: int | None = None,
    data: bytes | None = None,
) -> tuple[np.ndarray, tuple[int, int]]:
    """An image file as `load_image` gives it, and its full upright width and height. `data` is the file, if read."""
    pixels, header = _decode(image_bytes(str(path)) if data is None else data, str(path), long_side)
    return _three_bytes(pixels, intensity), (header.width, header.height)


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
