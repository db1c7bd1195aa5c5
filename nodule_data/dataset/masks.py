"""Labelme's masks (a base64 PNG of the box) and COCO's (run lengths over the whole image)."""

import base64
import io
from typing import Any

import cv2
import msgspec
import numpy as np
from hotcoco import mask as rle_codec  # pycocotools writes past its buffer on a damaged string
from PIL import Image

from nodule_data.dataset.headers import MAX_PIXELS
from nodule_data.dataset.model import Shape, Transform


def decode_mask(text: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))).convert("L")) > 0


def encode_mask(mask: np.ndarray) -> str:
    return base64.b64encode(cv2.imencode(".png", mask.astype(np.uint8))[1].tobytes()).decode()


def flip_mask(text: str, transform: Transform) -> str:
    return encode_mask(decode_mask(text)[:: -1 if transform.flip_v else 1, :: -1 if transform.flip_h else 1])


def paste(canvas: np.ndarray, shape: Shape, left: int = 0, top: int = 0) -> None:
    """Set a mask's pixels, as far as they lie on a canvas that starts at `left` and `top` in the image."""
    x, y = int(shape.points[0][0]) - left, int(shape.points[0][1]) - top
    patch = decode_mask(shape.mask or "")[max(-y, 0) :, max(-x, 0) :]
    window = canvas[max(y, 0) :, max(x, 0) :][: patch.shape[0], : patch.shape[1]]
    window |= patch[: window.shape[0], : window.shape[1]]


def to_rle(masks: list[Shape], polygons: list[list[float]], width: int, height: int) -> tuple[dict[str, Any], float]:
    """One instance's masks and polygons as a COCO segmentation, with its area."""
    canvas = np.zeros((height, width), np.uint8, order="F")
    for shape in masks:
        paste(canvas, shape)
    parts = [rle_codec.encode(canvas)]
    rle = rle_codec.merge(parts + (rle_codec.frPyObjects(polygons, height, width) if polygons else []))
    return {"size": [height, width], "counts": rle["counts"].decode()}, float(rle_codec.area(rle))


def _decode_rle(rle: dict[str, Any]) -> np.ndarray:
    height, width = msgspec.convert(rle.get("size"), tuple[int, int])
    counts = msgspec.convert(rle.get("counts"), str | list[int])
    if not (min(width, height) > 0 and width * height <= MAX_PIXELS):
        raise ValueError(f"its mask has size {[height, width]}")
    if isinstance(counts, list) and (min(counts, default=0) < 0 or sum(counts) != width * height):
        raise ValueError("its mask's run lengths do not add up to the image")
    return rle_codec.decode({"size": [height, width], "counts": counts})


def count_regions(rle: dict[str, Any]) -> int:
    """The connected regions of a COCO mask."""
    mask = _decode_rle(rle)
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    patch = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else mask
    return cv2.connectedComponents(np.ascontiguousarray(patch))[0] - 1


def from_rle(rle: dict[str, Any], width: int, height: int) -> Shape | None:
    """A COCO mask as a shape; None if it is empty."""
    if rle.get("size") != [height, width]:
        raise ValueError(f"its mask has size {rle.get('size')}, not the image's {[height, width]}")
    return mask_shape(_decode_rle(rle))


def mask_shape(mask: np.ndarray, left: float = 0.0, top: float = 0.0) -> Shape | None:
    """The part of a mask that is set; None if it is empty. `left` and `top` place it in its image."""
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    if not len(xs):
        return None
    points = (left + int(xs[0]), top + int(ys[0])), (left + int(xs[-1]), top + int(ys[-1]))
    return Shape("mask", points, encode_mask(mask[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]))
