"""Whether a file gives `bbox` as two corners, though COCO's is a corner and a size."""

import math
from contextlib import suppress

from nodule_data.converters.coco.document import Annotation, Document
from nodule_data.converters.drafts import declared_size, finite
from nodule_data.dataset.geometry import bounds

_ROUNDING_PX = 2
_FEWEST_OVERHANGS = 3


def sign_of_corners(document: Document) -> str | None:
    """What shows that the boxes with no `bbox_mode` are corners. Most files are cleared by their first box."""
    boxes = []
    for record in document.annotations or ():
        with suppress(TypeError, ValueError):  # a bad box is reported when it is read
            a, b, c, d = finite(record.bbox)
            if c < a or d < b:
                return None
            if record.bbox_mode is None and max(a, b) > 2 * _ROUNDING_PX:  # at the origin, both readings agree
                boxes.append((record, (a, b, c, d)))
    sizes = {str(image.id): declared_size(image.width, image.height) for image in document.images}
    agreeing = overhanging = 0
    for record, (a, b, c, d) in boxes:
        width, height = sizes.get(str(record.image_id)) or (math.inf, math.inf)
        if c > width + _ROUNDING_PX or d > height + _ROUNDING_PX:
            return None
        agreeing += _agrees_as_corners(record, a, b, c, d)
        overhanging += a + c > width + _ROUNDING_PX or b + d > height + _ROUNDING_PX
    if 2 * agreeing > len(boxes):
        return "their polygons or areas fit only corners"
    if overhanging >= max(_FEWEST_OVERHANGS, len(boxes) / 10):
        return f"{overhanging:,} of them fit into their images only as corners"
    return None


def _agrees_as_corners(record: Annotation, a: float, b: float, c: float, d: float) -> bool:
    with suppress(TypeError, ValueError):
        if not record.segmentation:
            return math.isclose(float(record.area), (c - a) * (d - b), rel_tol=0.001)
        values = finite(value for ring in record.segmentation for value in ring)
        outline = bounds(tuple(zip(values[::2], values[1::2], strict=True)))
        return all(abs(own - given) <= _ROUNDING_PX for own, given in zip(outline, (a, b, c, d), strict=True))
    return False
