"""Pascal VOC: one XML file an image."""

from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.converters.signatures import signature
from nodule_data.converters.voc import reader, writer

FORMAT = Format(
    Reader(
        files=lambda tree: tree.annotations(".xml"),
        recognises=signature(r"<annotation[\s>]"),
        per_image=True,
        read=reader.read,
    ),
    Writer(writer.image_folder, writer.sidecar, writer.write_index, holds_outlines=False),
    editor=f"{__name__}.editor:edit",
)
