"""Masks: a picture an image, in which each connected region is a defect."""

from nodule_data.converters.format import Format, Reader, Writer
from nodule_data.converters.masks import pairs, reader, writer

FORMAT = Format(
    Reader(files=pairs.candidates, recognises=reader.recognises, per_image=True, read=reader.read),
    Writer(writer.image_folder, writer.sidecar, writer.write_index, holds_crowds=False, redraw=writer.redraw),
)
