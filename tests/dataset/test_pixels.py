import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from nodule_data import NoduleError
from nodule_data.dataset.headers import read_header
from nodule_data.dataset.pixels import load_file
from tests.converters.files import picture, put

NOISE = np.random.default_rng(0).integers(20, 256, (120, 160, 3), dtype=np.uint8)
RGB = cv2.GaussianBlur(NOISE, (0, 0), 1)
GREY = RGB[..., 0]
DEEP = RGB.astype(np.uint16) * 257


def load(data, **options):
    return load_file("p", data=data, **options)[0]


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def saved(pixels, codec, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, codec, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (np.moveaxis(DEEP, -1, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (DEEP, {"byteorder": ">", "bigtiff": True}, RGB),
        (255 - GREY, {"photometric": "miniswhite"}, GREY),
        (65535 - DEEP[..., 0], {"photometric": "miniswhite"}, GREY),
        (np.dstack([RGB, GREY // 2]), {"photometric": "rgb", "extrasamples": ["unassalpha"]}, RGB),
        (np.dstack([GREY, GREY // 2]), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, GREY),
        (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
        (GREY, {"photometric": "palette", "colormap": np.tile(np.arange(256)[::-1] * 257, (3, 1))}, 255 - GREY),
        (GREY > 137, {"photometric": "minisblack"}, (GREY > 137) * 255),
        (DEEP.astype(np.uint32), {"photometric": "rgb"}, RGB),
        *[(RGB, {"compression": codec}, RGB) for codec in ("zstd", "lzma", "lzw", "zlib", "packbits")],
        (DEEP, {"compression": "lzw", "predictor": True}, RGB),
        (255 - GREY, {"photometric": "miniswhite", "compression": "lzw"}, GREY),
        (RGB, {"tile": (32, 32), "compression": "lzw", "predictor": True}, RGB),
        (np.stack([GREY, 255 - GREY]), {"photometric": "minisblack"}, GREY),
    ],
)
def test_kinds_of_tiff(values, options, expected):
    pixels = load(tiff(values, **options), intensity=(0, 65535))
    assert pixels.shape == RGB.shape and (pixels == np.atleast_3d(expected)).all()


def test_a_jpeg_in_a_tiff():
    data = tiff(RGB, compression="jpeg")
    assert np.abs(load(data) - np.asarray(Image.open(io.BytesIO(data)), float)).mean() < 2


def test_nan_is_the_lowest_value_of_a_float_tiff():
    heights = np.linspace(1, 2, 256, dtype=np.float32).reshape(16, 16)
    heights[3, 3] = np.nan
    expected = np.arange(256).reshape(16, 16) * ~np.isnan(heights)
    assert (load(tiff(heights))[..., 0] == expected).all()


def test_pages_are_counted():
    assert read_header("p", tiff(np.stack([GREY, GREY]), photometric="minisblack")).pages == 2
    assert read_header("p", tiff(GREY)).pages == 1


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def exif(tags):
    block = Image.Exif()
    block.update(tags)
    return block


def with_late_exif(png):
    chunk = b"eXIf" + exif({0x0112: 6}).tobytes()[6:]
    return png[:-12] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[-12:]


@pytest.mark.parametrize(
    ("data", "turned"),
    [
        (saved(RGB, "JPEG", xmp=XMP, exif=exif({0x010F: "maker"})), True),
        (saved(RGB, "JPEG", xmp=XMP), False),
        (with_late_exif(saved(RGB, "PNG")), True),
    ],
    ids=["XMP beside EXIF", "XMP alone", "late eXIf"],
)
def test_header_and_pixels_agree_on_the_orientation(data, turned):
    image = Image.open(io.BytesIO(data))
    expected = ImageOps.exif_transpose(image) if turned else image
    assert read_header("p", data)[:2] == expected.size == ((120, 160) if turned else (160, 120))
    assert np.abs(load(data) - np.asarray(expected, float)).mean() < 1


JPEG = saved(NOISE, "JPEG")
THIRD = len(JPEG) // 3


@pytest.mark.parametrize(
    "data",
    [
        JPEG[:THIRD] + JPEG[2 * THIRD :],
        JPEG[:THIRD] + bytes(THIRD) + JPEG[2 * THIRD :],
        JPEG[:THIRD] + bytes(2 * THIRD) + JPEG[-2:],
        JPEG[:THIRD] + JPEG[-2:],
    ],
    ids=["middle lost", "middle zeroed", "end zeroed", "end lost"],
)
def test_a_jpeg_with_lost_data_is_an_error(tmp_path, data):
    with pytest.raises(NoduleError, match=r"p\.jpg: the image is corrupt"):
        load_file(put(tmp_path / "p.jpg", data), long_side=40)


@pytest.mark.parametrize(
    "data",
    [JPEG + b"camera data", JPEG[:-2] + b"\1\2\3" * 4 + JPEG[-2:], JPEG[:-2] + bytes(900) + JPEG[-2:]],
    ids=["data after the end", "stray bytes", "padding"],
)
def test_a_jpeg_with_harmless_extras_is_read(data):
    assert (load(data) == load(JPEG)).all()


@pytest.mark.parametrize(("long_side", "shape"), [(20, (15, 20, 3)), (41, (60, 80, 3)), (81, (120, 160, 3))])
def test_a_jpeg_is_reduced_by_powers_of_two(long_side, shape):
    assert load(JPEG, long_side=long_side).shape == shape


def test_a_cmyk_jpeg():
    data = picture(mode="CMYK", quality=95)
    assert np.abs(load(data) - np.asarray(Image.open(io.BytesIO(data)).convert("RGB"), float)).mean() < 2


PLAIN = {
    "bmp": saved(RGB, "BMP"),
    "grey bmp": saved(GREY, "BMP"),
    "tiff": saved(RGB, "TIFF"),
    "deep tiff": tiff(DEEP[..., 0]),
    "lzw tiff": tiff(NOISE, compression="lzw"),
    "tiff with its index last": bytes(cv2.imencode(".tif", RGB)[1]),
    "png": saved(RGB, "PNG"),
    "jpeg": JPEG,
}


@pytest.mark.parametrize("kind", PLAIN)
@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
@pytest.mark.parametrize("filled", [False, True])
def test_a_half_copied_file_is_an_error(kind, share, filled):
    data = PLAIN[kind][: int(len(PLAIN[kind]) * share)]
    with pytest.raises(NoduleError):
        load(data.ljust(len(PLAIN[kind]) * filled, b"\0"))


@pytest.mark.parametrize("codec", ["BMP", "TIFF"])
def test_black_borders_and_backgrounds_are_no_damage(codec):
    bordered = np.pad(RGB, ((9, 9), (0, 0), (0, 0)))
    disc = GREY * (np.hypot(*np.ogrid[-60:60, -80:80]) < 50)
    for pixels in (bordered, disc, 0 * GREY):
        assert (load(saved(pixels, codec)) == np.atleast_3d(pixels)).all()
