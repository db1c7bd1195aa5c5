"""Telling a file's format from a glance at its text."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from nodule_data.system.text import to_text

_HEAD_BYTES = 2**16  # and as much from the end: an embedded image or a long list may come first


def glance(path: str) -> str:
    """The start and the end of a file as text. Empty if it cannot be read."""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - _HEAD_BYTES, len(head)) & ~3)
        return to_text(head + file.read(), "latin-1")
    return ""


def signature(*patterns: str) -> Callable[[str], bool]:
    """A test of whether a file holds all of these regular expressions."""

    def recognises(path: str) -> bool:
        text = glance(path)
        return all(re.search(pattern, text) for pattern in patterns)

    return recognises
