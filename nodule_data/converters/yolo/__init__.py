"""YOLO: one text file an image."""

from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.converters.signatures import signature
from nodule_data.converters.yolo import config, reader, rows, writer

FORMAT = Format(
    Reader(
        files=lambda tree: tree.others[".txt"],
        recognises=signature(rows.FIRST_ROW),
        per_image=True,
        read=reader.read,
        missing_is_good=True,
        open_config=config.open_yaml,
    ),
    Writer(
        writer.image_folder,
        writer.sidecar,
        writer.write_index,
        holds_outlines=False,
        holds_crowds=False,
        warnings=writer.warnings,
    ),
    editor=f"{__name__}.editor:edit",
)
