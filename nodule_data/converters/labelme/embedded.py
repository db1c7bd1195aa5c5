"""Which image file a Labelme file's embedded picture shows."""

import cv2
import numpy as np

from nodule_data.dataset.headers import image_bytes
from nodule_data.dataset.pixels import load_file

_SIDE = 128
_SAME_PICTURE = 12  # the mean difference in grey levels that saving again may cause
_CLEAR_LEAD = 0.5


def shown_in(path: str, images: list[str]) -> str | None:
    """None if no image is clearly the one. The embedded copy may be lossy, or of another size."""
    embedded = image_bytes(path, embedded=True)
    if same := next((image for image in images if image_bytes(image) == embedded), None):
        return same
    drawn_on = _thumbnail(path, embedded)
    (least, image), (second, _), *_ = sorted((np.abs(_thumbnail(i) - drawn_on).mean(), i) for i in images)
    return image if least < min(_SAME_PICTURE, _CLEAR_LEAD * second) else None


def _thumbnail(path: str, data: bytes | None = None) -> np.ndarray:
    pixels, _ = load_file(path, data=data)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(float)
