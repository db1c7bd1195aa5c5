"""The formats. A new one is a package and a row here."""

from nodule_data.converters import coco, labelme, voc, yolo
from nodule_data.converters.format import Format
from nodule_data.system.findings import NoduleError

# In order of precedence: what people draw in comes before what they export to.
FORMATS = {"labelme": labelme.FORMAT, "voc": voc.FORMAT, "coco": coco.FORMAT, "yolo": yolo.FORMAT}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise NoduleError(f"Unknown format {name!r}. The formats are: {', '.join(FORMATS)}.")
    return FORMATS[name]
