"""The formats. A new one is a package and a row here."""

from nodule_data.converters import coco, csv_table, cvat, dota, isat, labelme, masks, voc, yolo, yolo_seg
from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.system.findings import NoduleError

# In order of precedence: what people draw in comes before what they export to.
FORMATS = {
    "labelme": labelme.FORMAT,
    "isat": isat.FORMAT,
    "voc": voc.FORMAT,
    "cvat": cvat.FORMAT,
    "coco": coco.FORMAT,
    "yolo": yolo.FORMAT,
    "yolo-seg": yolo_seg.FORMAT,
    "dota": dota.FORMAT,
    "csv": csv_table.FORMAT,
    "masks": masks.FORMAT,
}
READERS = {name: format.reader for name, format in FORMATS.items() if format.reader}
WRITERS = {name: format.writer for name, format in FORMATS.items() if format.writer}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise NoduleError(f"Unknown format {name!r}. The formats are: {', '.join(FORMATS)}.")
    return FORMATS[name]


def reader_named(name: str) -> Reader:
    return READERS[format_named(name).read_as or name]


def writer_named(name: str) -> Writer:
    if (writer := format_named(name).writer) is None:
        raise NoduleError(f"The format {name} is read, but not written. Choose one with --to: {', '.join(WRITERS)}.")
    return writer
