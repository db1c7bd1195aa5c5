"""Users' text files as bytes and strings."""

import codecs
import io
import json
import os
from os import PathLike

MAX_FILE_BYTES = 2**31
# The longer marks come first: UTF-32's begins like UTF-16's.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_bytes(path: str | PathLike[str]) -> bytes:
    with io.FileIO(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise ValueError(f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB. Split it")
        return file.readall()


def byte_order_mark(data: bytes) -> tuple[bytes, str | None]:
    """The mark that a file starts with, and its codec: for writing the file back as it was."""
    return next(((mark, codec) for mark, codec in _MARKS if data.startswith(mark)), (b"", None))


def to_text(data: bytes, encoding: str | None = None) -> str:
    """Unicode with or without a byte order mark; `encoding` is for the files that are not."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        if encoding is None:
            raise ValueError("the text is not UTF-8 or UTF-16. Name its encoding, as in --encoding gbk") from None
        return data.decode(encoding)


def to_utf8(data: bytes, encoding: str | None = None) -> bytes:
    """As `to_text`, for parsers that take bytes. Plain ASCII, which embedded images are, is not copied."""
    return data if data.isascii() and b"\0" not in data[:4] else to_text(data, encoding).encode()
