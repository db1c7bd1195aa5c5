"""What an editor is asked to do, and the files that it does it to."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from nodule_data.converters.class_names import fold
from nodule_data.dataset.model import XYXY, Box, Sample
from nodule_data.system.findings import NoduleError
from nodule_data.system.text import byte_order_mark, read_bytes

K = TypeVar("K")
DECIMALS = 6  # below any drawing's precision, above the noise of a flip


class Change(NamedTuple):
    """One box, as the file has it now and as it shall be. None: it is added, or deleted."""

    before: Box | None
    after: Box | None

    @property
    def kind(self) -> str:
        if self.before is None or self.after is None:
            return "added" if self.after else "deleted"
        if self.before.label != self.after.label:
            return "renamed"
        return "moved" if self.before.xyxy != self.after.xyxy else "edited"


class ImageChanges(NamedTuple):
    """An original image as it reads now. If it is unlabelled, it gets an annotation even with no changes."""

    sample: Sample
    changes: Sequence[Change]


def moved_edges(written: XYXY, before: XYXY, after: XYXY) -> XYXY:
    """`after`, but an edge that stayed keeps its `written` value, which may lie outside the image or window."""
    x0, y0, x1, y1 = (kept if old == new else new for kept, old, new in zip(written, before, after, strict=True))
    return x0, y0, x1, y1


class Files:
    """Edited texts, held in memory with the bytes that they came from. Nothing is written here."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding
        self.old: dict[str, bytes | None] = {}
        self.new: dict[str, bytes] = {}
        self._codecs: dict[str, tuple[bytes, str]] = {}

    def content(self, path: str) -> bytes:
        if path not in self.old:
            self.old[path] = read_bytes(path)
        return self.new.get(path, self.old[path] or b"")

    def read(self, path: str, declared: str | None = None) -> str:
        """The text, without its byte order mark. `declared` is the encoding that the file itself names."""
        data = self.content(path)
        mark, codec = byte_order_mark(data)
        codec = codec or declared or json.detect_encoding(data)
        # Plain ASCII fits any encoding, and then takes that of its neighbours.
        if self.encoding and codec == "utf-8" and not (mark or declared) and (data.isascii() or not _is_utf8(data)):
            codec = self.encoding
        text = data[len(mark) :].decode(codec)
        if mark + text.encode(codec) != data:
            raise ValueError(f"it cannot be written back as {codec} without changing other text. Save it as UTF-8")
        self._codecs[path] = mark, codec
        return text

    def write(self, path: str, text: str, escape: Callable[[str], str] | None = None) -> None:
        """`escape` spells a character that the file's encoding lacks."""
        mark, codec = self._codecs[path]
        if escape and not text.isascii():
            lacking = {ord(char): escape(char) for char in set(text) if not char.encode(codec, "ignore")}
            text = text.translate(lacking) if lacking else text
        self.new[path] = mark + text.encode(codec)

    def create(self, path: str, data: bytes) -> None:
        if path in self.old or os.path.lexists(path):
            raise NoduleError(f"{path}: is needed for a new annotation, but holds something else. Rename it.")
        self.old[path], self.new[path] = None, data


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"


def find_name(label: str, names: Iterable[tuple[K, str]]) -> K | None:
    """The id of a class in a file's own table, however that spells it."""
    near = [(name != label, position, key) for position, (key, name) in enumerate(names) if fold(name) == fold(label)]
    return min(near)[2] if near else None
