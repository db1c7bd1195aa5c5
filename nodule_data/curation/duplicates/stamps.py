"""Lines of text that a camera or a person put on one of two aligned images: a clock, a lot number, a watermark."""

import cv2
import numpy as np

from nodule_data.dataset.geometry import box_iou
from nodule_data.dataset.model import XYXY

_MIN_CONTRAST = 20  # grey levels
_PEAK_SHARE = 0.3  # of the largest difference, so that specks of noise do not cling to a line
_MIN_LENGTH, _CLOCK_LENGTH = 2.5, 20  # of a line, in its own heights. A date with a time is up to that long
_MIN_INK = 0.15  # the share of a line that its letters cover
_MAX_SHARE = 0.25  # of the area that the images have in common
_DEFECT_IOU = 0.25
_MARGIN = 5  # pixels around a stamp, which compression smears


def without_stamps(a: np.ndarray, b: np.ndarray, area: np.ndarray, defects: list[XYXY]) -> np.ndarray | None:
    """`area` less the stamps, or None if there are none. A labelled defect is no stamp, whatever its shape."""
    inside = area[::3, ::3] > 0
    if not inside.any():
        return None
    # Quartiles, since a stamp would pull a mean and a spread away.
    (low_a, high_a), (low_b, high_b) = (_quartiles(image[::3, ::3][inside])[::2] for image in (a, b))
    gain = (high_a - low_a + 2) / (high_b - low_b + 2)
    difference = cv2.absdiff(a, b * gain + (low_a + high_a - gain * (low_b + high_b)) / 2)
    peak = cv2.minMaxLoc(difference, area)[1]
    limit = max(_MIN_CONTRAST, 6 * _quartiles(difference[::3, ::3][inside])[1], _PEAK_SHARE * peak)
    letters = (difference > limit).view(np.uint8) & area
    lines = cv2.morphologyEx(letters, cv2.MORPH_CLOSE, np.ones((1, 21), np.uint8))
    left = area.copy()
    for x, y, width, height in map(
        cv2.boundingRect, cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ):
        box = x, y, x + width, y + height
        is_text = width >= _MIN_LENGTH * max(height, 2) and letters[y : y + height, x : x + width].mean() >= _MIN_INK
        if is_text and all(box_iou(box, d) < _DEFECT_IOU for d in defects):
            # Letters on a background of their own shade do not show, so the line may go on to either side.
            beyond = _MARGIN + max(width // 2, _CLOCK_LENGTH * height - width)
            left[max(y - _MARGIN, 0) : y + height + _MARGIN, max(x - beyond, 0) : x + width + beyond] = 0
    return left if 0 < 1 - cv2.countNonZero(left) / cv2.countNonZero(area) <= _MAX_SHARE else None


def _quartiles(values: np.ndarray) -> list[float]:
    return list(np.sort(values)[np.arange(1, 4) * len(values) // 4].tolist())
