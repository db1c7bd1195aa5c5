"""A CSV table with one box a row."""

from nodule_data.converters.csv_table import reader
from nodule_data.converters.format import Format, Reader

FORMAT = Format(Reader(files=reader.files, recognises=reader.recognises, per_image=False, read=reader.read), None)
