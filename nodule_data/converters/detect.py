"""Which format a folder holds, told by the content of its files."""

import re
from contextlib import suppress

from nodule_data.converters.table import FORMATS, Format
from nodule_data.converters.tree import Tree, extension, stem
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.text import to_text

_SAMPLE = 24
_HEAD_BYTES = 2**16  # and as much from the end: an embedded image or a long list may come first


def _has_signature(path: str, format: Format) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(file.seek(0, 2) - _HEAD_BYTES, len(head)) & ~3)
        return bool(re.search(format.signature, to_text(head + file.read(), "latin-1")))
    return False


def _coverage(tree: Tree, format: Format) -> float:
    """About how many images the format's files label."""
    paths = tree.annotations(format.extension)
    sample = paths[:: 1 + len(paths) // _SAMPLE]
    share = sum(_has_signature(path, format) for path in sample) / max(len(sample), 1)
    return share * len(paths) if format.sidecar or not share else max(len(tree.images), 1)


def detect_format(tree: Tree) -> str:
    """The first format, in the table's order, that labels at least half as many images as the fullest one."""
    if tree.only and extension(tree.only) in (".yaml", ".yml"):
        return "yolo"
    formats = {name: f for name, f in FORMATS.items() if not tree.only or f.extension == extension(tree.only)}
    coverage = {name: _coverage(tree, format) for name, format in formats.items()}
    found = [name for name, count in coverage.items() if count]
    if not found:
        # Files too broken or too empty to recognise: their reader says what is wrong with each.
        for name, format in formats.items():
            if any(tree.with_stem(stem(path)) for path in tree.annotations(format.extension)):
                return name
        raise NoduleError(
            f"{tree.only or tree.root}: no Labelme, VOC, COCO or YOLO annotations can be read here. "
            "Give the folder that holds the annotations and their images, or name the format with --from.",
            [
                Finding("not-annotation", "info", tree.name(p), "empty, cut off or of another kind.")
                for p in tree.annotations(".json")
            ],
        )
    chosen = next(name for name in found if 2 * coverage[name] >= max(coverage.values()))
    for other in found:
        if other != chosen and FORMATS[other].sidecar:
            _check_rival(tree, chosen, other)
    return chosen


def _check_rival(tree: Tree, chosen: str, other: str) -> None:
    """Reading one format must not lose what only the other holds. Beside COCO, that is whatever a person drew."""
    if FORMATS[chosen].sidecar is None and other == "yolo":
        return
    labelled = {stem(path).lower() for path in tree.others[FORMATS[chosen].extension] if FORMATS[chosen].sidecar}
    for path in tree.others[FORMATS[other].extension]:
        if stem(path).lower() not in labelled and tree.with_stem(stem(path)) and _has_signature(path, FORMATS[other]):
            raise NoduleError(
                f"{tree.root}: holds both {chosen} and {other} annotations (such as {tree.name(path)}). Choose one "
                "with --from, or put each in its own folder and give both folders."
            )
