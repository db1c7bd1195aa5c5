"""COCO: one JSON file a split."""

from nodule_data.converters.coco import reader, writer
from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.converters.signatures import signature

FORMAT = Format(
    Reader(
        files=lambda tree: tree.annotations(".json"),
        recognises=signature(
            r'"(images|annotations)"\s*:\s*\[', r'"(categories|category_id)"\s*:', r'"(file_name|image_id)"\s*:'
        ),
        per_image=False,
        read=reader.read,
    ),
    Writer(writer.image_folder, None, writer.write_index),
    editor=f"{__name__}.editor:edit",
)
