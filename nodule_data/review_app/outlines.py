"""A box's outline in the App's documents. Its points are shares of the box, so it follows when that is moved."""

import io
import zlib
from collections.abc import Sequence

import cv2
import msgspec
import numpy as np

from nodule_data.converters.outlines import label_outline
from nodule_data.dataset.model import Box, Sample
from nodule_data.dataset.outlines import Outline
from nodule_data.review_app.schema import MASK, OUTLINE, Document, to_pixels

Shares = list[list[list[float]]]  # parts, points, x and y

_MASK_SIDE, _EDGE = 96, 3  # in the mask's own pixels


def _as_shares(outline: Outline, xyxy: Sequence[float]) -> Shares:
    corner, size = np.array(xyxy[:2]), np.maximum(np.subtract(xyxy[2:], xyxy[:2]), 1e-6)
    return [((ring - corner) / size).round(4).tolist() for ring in outline]


def stored_shares(detection: Document) -> Shares:
    return msgspec.json.decode(detection[OUTLINE], type=Shares) if detection.get(OUTLINE) else []


def shares_of(detection: Document, loaded: Box | None, sample: Sample) -> Shares:
    """A label stores no outline while it has the one that it was `loaded` with."""
    return stored_shares(detection) or (
        _as_shares(label_outline(loaded, sample.width, sample.height), loaded.xyxy) if loaded else []
    )


def stored_outline(detection: Document, sample: Sample) -> Outline:
    """In pixels, and inside the image."""
    xyxy, limit = np.array(to_pixels(detection, sample)), (sample.width, sample.height)
    rings = (xyxy[:2] + np.array(ring) * (xyxy[2:] - xyxy[:2]) for ring in stored_shares(detection))
    return tuple(ring.clip(0, limit).astype(np.float32) for ring in rings)


def store_outline(detection: Document, outline: Outline, sample: Sample) -> None:
    detection.pop(OUTLINE, None)
    if outline:
        detection[OUTLINE] = msgspec.json.encode(_as_shares(outline, to_pixels(detection, sample))).decode()


def paint_mask(detection: Document, shares: Shares) -> None:
    """FiftyOne's grid draws a mask, stretched to the box. It is only for show, and is never read back.

    It holds just the edge. A filled one would hide the defect, unless the boxes were made faint too.
    """
    detection.pop(MASK, None)
    if shares:
        mask, file = np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8), io.BytesIO()
        rings = [(np.array(ring).clip(-1, 2) * _MASK_SIDE).astype(np.int32) for ring in shares]
        cv2.polylines(mask, rings, True, 1, _EDGE)
        np.save(file, mask.view(bool))
        detection[MASK] = zlib.compress(file.getvalue())  # as FiftyOne's ArrayField stores it
