"""Which class lists an undo must leave. A row holds only an id, so without its name it takes the next new class's."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from nodule_data.converters.tree import Tree
from nodule_data.converters.yolo.class_lists import names_by_line
from nodule_data.converters.yolo.rows import FIRST_ROW
from nodule_data.system.text import read_bytes, to_text

_ROW = re.compile(FIRST_ROW)
_ANY_BYTES = "latin-1"  # names are only compared with each other


def lists_in_use(root: str, restored: Mapping[Path, bytes | None]) -> set[Path]:
    """Of the files that would get the contents in `restored`, those that would lose a class which a row still has."""
    lost = {}
    for path, old in restored.items():
        if (
            path.suffix.lower() in (".yaml", ".yml", ".names", ".labels", ".txt")
            and path.is_relative_to(root)
            and path.exists()
        ):
            before, now = _names(path, old or b""), _names(path, read_bytes(path))
            lost[path] = {key for key, name in now.items() if before.get(key, str(key)) != name}
    if not any(lost.values()):
        return set()
    used = set()
    for path in map(Path, Tree(root).others[".txt"]):
        lines = _lines(restored[path] or b"" if path in restored else read_bytes(path))
        used |= {int(float(line.replace(",", " ").replace(";", " ").split()[0])) for line in lines if _ROW.match(line)}
    return {path for path, keys in lost.items() if keys & used}


def _lines(data: bytes) -> list[str]:
    return [line.strip() for line in to_text(data, _ANY_BYTES).splitlines() if line.strip()]


def _names(path: Path, data: bytes) -> dict[int, str]:
    """Empty for a file of rows."""
    if path.suffix.lower() in (".yaml", ".yml"):
        try:
            names = yaml.load(to_text(data, _ANY_BYTES), yaml.BaseLoader)["names"]
            return {int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
        except (yaml.YAMLError, LookupError, TypeError, ValueError):  # broken since, which the undo reports
            return {}
    return {} if any(map(_ROW.match, _lines(data))) else names_by_line(to_text(data, _ANY_BYTES))
