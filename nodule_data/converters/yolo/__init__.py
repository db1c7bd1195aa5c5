"""YOLO: one text file an image."""

from nodule_data.converters.format import Format
from nodule_data.converters.yolo import reader, writer

FORMAT = Format(
    extension=".txt",
    signature=rf"\A{reader.ROW.pattern}",
    read=reader.read,
    image_folder=writer.image_folder,
    sidecar=writer.sidecar,
    write_index=writer.write_index,
    editor=f"{__name__}.editor:edit",
)
