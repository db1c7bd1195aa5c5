"""Pascal VOC: one XML file an image."""

from nodule_data.converters.format import Format
from nodule_data.converters.voc import reader, writer

FORMAT = Format(
    extension=".xml",
    signature=r"<annotation[\s>]",
    read=reader.read,
    image_folder=writer.image_folder,
    sidecar=writer.sidecar,
    write_index=writer.write_index,
    editor=f"{__name__}.editor:edit",
)
