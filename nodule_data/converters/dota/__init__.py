"""DOTA: one text file an image, with four corners a row."""

from nodule_data.converters.dota import reader
from nodule_data.converters.format import Format, Reader

FORMAT = Format(
    Reader(files=lambda tree: tree.others[".txt"], recognises=reader.recognises, per_image=True, read=reader.read), None
)
