"""A Labelme file without the middle of its embedded image, which is most of its bytes and seldom needed."""

import os
import re

from nodule_data.system.text import read_bytes

_CHUNK = 2**14
# Base64 characters kept, in multiples of four: enough for an image's header, and for its end marker.
_HEAD, _TAIL = 4096, 64
_START = re.compile(rb'\n {0,4}"imageData": "')
_END = re.compile(rb'([A-Za-z0-9+/=]{%d}",\s*"imageHeight": \d+,\s*"imageWidth": \d+\s*\}\s*)\Z' % _TAIL)
_MAX_SEARCHED = 2**24


def read_abridged(path: str) -> bytes:
    """Still valid JSON. A file that is not laid out as Labelme saves it comes back whole."""
    with open(path, "rb", buffering=0) as file:
        head = file.read(_CHUNK)
        while not (start := _START.search(head)) and len(head) < _MAX_SEARCHED and (more := file.read(len(head))):
            head += more
        if start:
            cut = start.end() + _HEAD
            head += file.read(max(cut - len(head), 0))
            kept = head[start.end() : cut]
            if b'"' not in kept and b"\\" not in kept and file.seek(0, os.SEEK_END) > cut + _CHUNK:
                file.seek(-3 * _TAIL, os.SEEK_END)
                if end := _END.search(file.read()):
                    return head[:cut] + end[1]
        elif len(head) < _MAX_SEARCHED:
            return head
    return read_bytes(path)
