"""iSAT: one JSON file an image."""

from nodule_data.converters.format import Format, Reader
from nodule_data.converters.isat import reader

FORMAT = Format(
    Reader(
        files=lambda tree: tree.annotations(".json"), recognises=reader.recognises, per_image=True, read=reader.read
    ),
    None,
)
