"""Small pictures of images, or of one spot in them, with boxes and outlines drawn on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nodule_data.dataset.model import XYXY, Intensity, Sample
from nodule_data.dataset.outlines import Outline
from nodule_data.dataset.pixels import load_image
from nodule_data.system.parallel import map_threads

# RGB, told apart with any colour vision.
TRUTH, PREDICTION, ERROR = (0, 220, 140), (70, 170, 255), (255, 110, 0)
_EDGE = (20, 20, 20)  # round a line, so that orange shows on copper

_CONTEXT = 2.2  # a crop's side, in sides of its box
_MIN_CROP = 40
_BOLD_FROM = 300  # pixels. On a smaller picture of a whole plate, bold lines would hide it


class Mark(NamedTuple):
    xyxy: XYXY
    colour: tuple[int, int, int] = TRUTH
    outline: Outline = ()


Request = tuple[Sample, Iterable[Mark], XYXY | None]


def _span(low: float, high: float, side: float, limit: int) -> tuple[int, int]:
    length = max(1, min(round(side), limit))
    start = min(max(round((low + high - length) / 2), 0), limit - length)
    return start, start + length


def _draw(pixels: np.ndarray, request: Request, size: int) -> bytes:
    sample, marks, around = request
    height, width = pixels.shape[:2]
    decoded = np.tile([width / sample.width, height / sample.height], 2)
    x0, y0, x1, y1 = (0, 0, width, height) if around is None else decoded * around
    side = max(_CONTEXT * max(x1 - x0, y1 - y0), _MIN_CROP)
    (left, right), (top, bottom) = _span(x0, x1, side, width), _span(y0, y1, side, height)
    zoom = size / max(right - left, bottom - top)
    shape = max(1, round((right - left) * zoom)), max(1, round((bottom - top) * zoom))
    crop = cv2.resize(
        pixels[top:bottom, left:right], shape, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    )
    bold = around or size >= _BOLD_FROM
    for xyxy, colour, outline in marks:
        edges = (decoded * xyxy - [left, top, left, top]) * zoom + [-1, -1, 1, 1]  # the line lies outside the defect
        corners = edges.round().clip(-size, 2 * size).astype(int).tolist()
        if bold and not outline:
            cv2.rectangle(crop, corners[:2], corners[2:], _EDGE, 3)
        cv2.rectangle(crop, corners[:2], corners[2:], colour, 2 if bold and not outline else 1)
        rings = [((decoded[:2] * ring - [left, top]) * zoom).clip(-size, 2 * size).astype(np.int32) for ring in outline]
        cv2.polylines(crop, rings, True, colour, 2 if around else 1, cv2.LINE_AA)
    return bytes(cv2.imencode(".jpg", crop[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1])


def thumbnails(requests: Sequence[Request], intensity: Intensity | None = None, size: int = 192) -> list[bytes]:
    """A JPEG for each (sample, marks, box to crop around or None). Each image is decoded once."""
    by_image = defaultdict(list)
    for position, (sample, _, _) in enumerate(requests):
        by_image[sample.image, sample.name].append(position)

    def draw_all(positions: list[int]) -> dict[int, bytes]:
        whole = all(requests[position][2] is None for position in positions)
        pixels = load_image(requests[positions[0]][0], intensity, size if whole else None)
        return {position: _draw(pixels, requests[position], size) for position in positions}

    drawn = map_threads(draw_all, list(by_image.values()), "Drawing pictures")
    return [jpeg for _, jpeg in sorted(item for batch in drawn for item in batch.items())]
