"""Users' text files as bytes and strings."""

import json
import os
from os import PathLike

MAX_FILE_BYTES = 2**31


def read_bytes(path: str | PathLike[str]) -> bytes:
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise ValueError(f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB. Split it")
        return file.readall()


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
