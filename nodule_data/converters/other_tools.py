"""Files of other tools that no reader takes: exports that are not read, and the files that come with an export."""

import os
import re

from nodule_data.converters.signatures import glance

# What the file is, what tells it, and the way to a format that is read.
_EXPORTS = (
    ("VIA", r'"shape_attributes"\s*:|region_shape_attributes', "In VIA, export the annotations as COCO"),
    (
        "Label Studio",
        r'\b(rectangle|polygon|brush|ellipse)labels"+\s*:',
        "In Label Studio, export the project as COCO or Pascal VOC",
    ),
    (
        "Datumaro",
        r'"dm_format_version"\s*:|"categories"\s*:\s*\{\s*"label"\s*:',
        "Export it from CVAT as COCO, or convert it to COCO with Datumaro's `datum convert`",
    ),
    ("CreateML", r'"coordinates"\s*:\s*\{\s*"(x|y|width|height)"\s*:', "Export it again as COCO or Pascal VOC"),
    ("Supervisely", r'"classTitle"\s*:', "In Supervisely, export the project as COCO"),
)
_COMPANION = re.compile(
    r"(?i)(classes|labels|names|predefined_classes|class_names|label_?map|label_list)\.(txt|pbtxt)"
    r"|notes\.json|.+\.(names|labels)|(obj|coco|voc)\.data"
)


def advice_on_export(path: str) -> str | None:
    """What to do with a text file, if it is the export of a known tool."""
    text = glance(path)
    for tool, pattern, way_out in _EXPORTS:
        if re.search(pattern, text):
            return f"is in the format of {tool}, which is not read. {way_out}."
    return None


def is_companion(path: str) -> bool:
    """Whether it is named as a list of classes or as Darknet's settings."""
    return bool(_COMPANION.fullmatch(os.path.basename(path)))
