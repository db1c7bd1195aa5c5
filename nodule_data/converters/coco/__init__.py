"""COCO: one JSON file a split."""

from nodule_data.converters.coco import reader, writer
from nodule_data.converters.format import Format

FORMAT = Format(
    extension=".json",
    signature=r'"(images|annotations)"\s*:\s*\[',
    read=reader.read,
    image_folder=writer.image_folder,
    sidecar=None,
    write_index=writer.write_index,
    editor=f"{__name__}.editor:edit",
)
