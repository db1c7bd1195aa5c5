"""Labelme: one JSON file an image."""

from nodule_data.converters.format import Format
from nodule_data.converters.labelme import reader, writer

FORMAT = Format(
    extension=".json",
    signature=r'"shapes"\s*:',
    read=reader.read,
    image_folder=writer.image_folder,
    sidecar=writer.sidecar,
    write_index=writer.write_index,
    editor=f"{__name__}.editor:edit",
)
