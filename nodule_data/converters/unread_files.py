"""The files that a reader did not use. Each is named in a finding, and may speak against calling an image good."""

import os
import re
from collections import defaultdict
from functools import cached_property

from nodule_data.converters.other_tools import advice_on_export, is_companion
from nodule_data.converters.signatures import glance
from nodule_data.converters.table import READERS
from nodule_data.converters.tree import ARCHIVES, Tree, extension, stem
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError

_TEXT = re.compile(r"\.(\w*json|jsonl|xml|txt|list|lst|[ct]sv|ya?ml)")
_BINARY_TABLE = re.compile(r"\.(xlsx?|ods|np[yz]|mat|pkl|h5|parquet|(tf)?record|roi)")
# Documents, programs and caches hold no labels. Every other kind of file might.
_NO_LABELS = re.compile(r"\.(md|pdf|docx|html|py|ipynb|sh|bat|log|db|ini|cache|lock|pt|onnx|bak)")
_NOTES = re.compile(r"readme|licen[cs]e|copying|changelog")
_WORDS_SEARCHED = 200


class UnreadFiles:
    def __init__(self, tree: Tree, used: set[str], options: ReadOptions) -> None:
        """`used` holds the files and images that the reader took."""
        self._tree, self._options = tree, options
        self._unused = set(tree.images).union(*tree.others.values()) - used

    @cached_property
    def formats(self) -> dict[str, str]:
        """The format of each unused file that some reader knows."""
        formats: dict[str, str] = {}
        for name, reader in READERS.items() if self._unused else ():
            for path in reader.files(self._tree):
                if path in self._unused and path not in formats and reader.recognises(path):
                    formats[path] = name
        return formats

    @cached_property
    def _others(self) -> list[str]:
        return sorted(path for path in self._unused if path not in self.formats and path not in self._tree.image_set)

    def findings(self) -> list[Finding]:
        found = [
            Finding("other-format", "warning", self._tree.name(path), f"is not read. To read it, pass --from {name}.")
            for path, name in sorted(self.formats.items())
        ]
        return found + [finding for path in self._others if (finding := describe_other(self._tree, path))]

    @property
    def beside(self) -> dict[str, str]:
        """For each image with a data file of its name and of an unknown kind, that file."""
        return {image: path for path in self._others for image in _images_beside(self._tree, path)}

    @cached_property
    def with_shapes(self) -> dict[str, str]:
        """For each image that may have shapes in an unread file of a known format, that file."""
        tree, by_format = self._tree, defaultdict(list)
        files: dict[str, str] = {}
        for path, name in self.formats.items():
            by_format[name].append(path)
        for name, paths in by_format.items():
            try:
                readings = READERS[name].read(tree, self._options).readings
            except NoduleError:
                files |= dict.fromkeys(tree.images, paths[0])
                continue
            for reading in readings:
                has_shapes = reading.sample is None or reading.sample.boxes or reading.is_doubted
                if reading.image and reading.annotation and reading.annotation in self._unused and has_shapes:
                    files[reading.image] = reading.annotation
        return files


def describe_other(tree: Tree, path: str) -> Finding | None:
    """What to say about a file that no reader knows. None if it cannot hold labels."""
    name, kind = tree.name(path), extension(os.path.basename(path))
    if _NO_LABELS.fullmatch(kind) or _NOTES.match(stem(path).lower()):
        return None
    if kind in ARCHIVES:
        return Finding("unread-file", "warning", name, "is an archive, and is not read. Unpack it first.")
    if _TEXT.fullmatch(kind) and (advice := advice_on_export(path)):
        return Finding("unread-file", "warning", name, advice)
    if images := _images_beside(tree, path):
        message = f"is not read, but may hold labels of {tree.name(images[0])}. Export it in a known format."
        return Finding("unread-file", "warning", name, message)
    if _BINARY_TABLE.fullmatch(kind) or (_TEXT.fullmatch(kind) and _names_images(tree, path)):
        message = "is not read, but may hold labels or a split. A split's list is named train.txt, val.txt or test.txt."
        return Finding("unread-file", "warning", name, message)
    if is_companion(path):
        return Finding("not-annotation", "info", name, "is a list of classes or settings, and is not needed here.")
    return Finding("not-annotation", "info", name, "is not read: it is empty, cut off or of another kind.")


def _images_beside(tree: Tree, path: str) -> list[str]:
    is_data = _TEXT.fullmatch(extension(path)) or _BINARY_TABLE.fullmatch(extension(path))
    return tree.with_stem(stem(path)) if is_data else []


def _names_images(tree: Tree, path: str) -> bool:
    words = re.split(r"[\"'<>,;\t\r\n]+", glance(path), maxsplit=_WORDS_SEARCHED)[:_WORDS_SEARCHED]
    return any(tree.with_stem(stem(word)) or tree.with_stem(word.split()[0]) for word in words if word.strip())
