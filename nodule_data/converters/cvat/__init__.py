"""CVAT's own XML, for images and for video: one file for many images."""

from nodule_data.converters.cvat import reader
from nodule_data.converters.format import Format, Reader

FORMAT = Format(
    Reader(
        files=lambda tree: tree.annotations(".xml"), recognises=reader.recognises, per_image=False, read=reader.read
    ),
    None,
)
