"""Labelme: one JSON file an image."""

from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.converters.labelme import reader, writer
from nodule_data.converters.signatures import signature

FORMAT = Format(
    Reader(
        files=lambda tree: tree.annotations(".json"),
        recognises=signature(r'"shapes"\s*:'),
        per_image=True,
        read=reader.read,
    ),
    Writer(writer.image_folder, writer.sidecar, writer.write_index),
    editor=f"{__name__}.editor:edit",
)
