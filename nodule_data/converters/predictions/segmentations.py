"""A defect's shape in one of COCO's two forms: polygons, or run lengths over the whole image."""

from typing import Any

import numpy as np
from hotcoco import mask as rle_codec

from nodule_data.dataset.model import XYXY
from nodule_data.dataset.outlines import Outline

Rle = dict[str, Any]
# Polygons are points x 2, in float64: in float32 a point can round to another pixel than it does in pycocotools.
Segmentation = tuple[np.ndarray, ...] | Rle

MAX_COORDINATE = 1e9
_DECIMALS = 2


def from_outline(outline: Outline) -> Segmentation:
    """Rounded as it is written, so that a model scores the same from memory and from its file."""
    return tuple(ring.astype(float).round(_DECIMALS) for ring in outline)


def decode_segmentation(value: object, width: int, height: int) -> Segmentation | None:
    """A `segmentation` of COCO results, checked. None if it holds no shape."""
    if isinstance(value, dict):
        size = np.ravel(value.get("size", ())).tolist()
        if size != [height, width]:
            raise ValueError(f"its mask has size {size}, not the image's {[height, width]}")
        if not isinstance(value.get("counts"), str | bytes | list):
            raise ValueError("its mask has no counts")
        return rle_codec.frPyObjects({"size": [height, width], "counts": value["counts"]}, height, width)
    if not isinstance(value, list | tuple) or not value:
        return None
    rings = [np.asarray(ring, float) for ring in ([value] if np.isscalar(value[0]) else value)]
    if not all(ring.size % 2 == 0 and (np.abs(ring) < MAX_COORDINATE).all() for ring in rings):
        raise ValueError("its polygon is not pairs of numbers")
    return tuple(ring.reshape(-1, 2) for ring in rings if ring.size >= 6) or None


def encode_segmentation(segmentation: Segmentation) -> list[list[float]] | Rle:
    if isinstance(segmentation, dict):
        return segmentation | {"counts": segmentation["counts"].decode()}
    return [ring.ravel().tolist() for ring in segmentation]


def to_mask(segmentation: Segmentation, width: int, height: int) -> Rle:
    """The pixels that pycocotools gives it."""
    if isinstance(segmentation, dict):
        return segmentation
    masks = [rle_codec.fr_poly(ring.ravel().tolist(), height, width) for ring in segmentation]
    return masks[0] if len(masks) == 1 else rle_codec.merge(masks)


def extent(segmentation: Segmentation) -> XYXY:
    if isinstance(segmentation, dict):
        x, y, width, height = rle_codec.to_bbox(segmentation).tolist()
        return x, y, x + width, y + height
    points = np.concatenate(segmentation)
    (x0, y0), (x1, y1) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x0, y0, x1, y1


def to_outline(segmentation: Segmentation | list[list[float]] | None) -> Outline:
    """For measuring and drawing. It has no parts if there is no shape."""
    if not isinstance(segmentation, dict):
        return tuple(np.asarray(ring, np.float32).reshape(-1, 2) for ring in segmentation or ())
    from nodule_data.converters.outlines import traced_outline

    x0, y0, x1, y1 = map(int, extent(segmentation))
    window = slice(y0, y1), slice(x0, x1)
    return traced_outline(window, rle_codec.decode(segmentation)[window]) if x1 > x0 else ()
