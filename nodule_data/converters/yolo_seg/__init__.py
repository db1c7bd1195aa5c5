"""YOLO for segmentation: one polygon a row. The YOLO reader reads it."""

from nodule_data.converters import yolo
from nodule_data.converters.format import Format, Writer
from nodule_data.converters.yolo import writer as boxes
from nodule_data.converters.yolo_seg import writer

FORMAT = Format(
    None,
    Writer(
        boxes.image_folder,
        writer.sidecar,
        writer.write_index,
        holds_crowds=False,
        warnings=boxes.warnings,
        redraw=writer.redraw,
    ),
    editor=yolo.FORMAT.editor,
    read_as="yolo",
)
