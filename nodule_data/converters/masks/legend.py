"""The files that name a mask's values and colours: a list of classes, or CVAT's `labelmap.txt`."""

import os
import re
from typing import NamedTuple

from nodule_data.converters.text import read_text
from nodule_data.converters.tree import Tree, stem
from nodule_data.converters.yolo.class_lists import ClassList, ClassLists, name_files
from nodule_data.dataset.model import IGNORED
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError

BACKGROUND = "_background_"
_COLOURED = re.compile(r"(.+?):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")


class Legend(NamedTuple):
    lists: ClassLists  # names by a mask's value, from 1
    colours: dict[str, dict[int, str]]  # for a list's file: names by 0xRRGGBB

    @property
    def names(self) -> list[str]:
        every = [each.names for each in self.lists.lists] or [self.lists.default]
        return list(dict.fromkeys(name for names in every for name in names.values()))

    def for_mask(self, path: str) -> tuple[dict[int, str], dict[int, str]]:
        """Names by value, and by colour."""
        own = self.lists.list_for(os.path.dirname(path))
        return (own.names, self.colours[own.path]) if own else (self.lists.default, {})


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


def read_legend(tree: Tree, options: ReadOptions) -> Legend:
    """Value 0 is the background, whether a list starts with it or not."""
    legend = Legend(ClassLists([], dict(enumerate(options.classes, 1))), {})
    own = [path for path in tree.others[".txt"] if stem(path).lower() in ("labelmap", "class_names")]
    for path in own + name_files(tree, may_be_labels=False):
        names = []
        colours: dict[int, str] = {}
        for line in map(str.strip, read_text(path, options.encoding).strip().splitlines()):
            if coloured := _COLOURED.fullmatch(line):
                line = coloured[1].strip()
                colour = int(coloured[2]) << 16 | int(coloured[3]) << 8 | int(coloured[4])
                if (first := colours.setdefault(colour, line)) != line:
                    raise NoduleError(f"{path}: {first!r:.60} and {line!r:.60} share a colour. Give each its own.")
            if not line.startswith("# ") and line != IGNORED:
                names.append(line)
        if background := next(filter(_is_background, names if colours else names[:1]), None):
            names.remove(background)
        by_value = dict(enumerate(names, 1))
        legend.lists.lists.append(ClassList(path, os.path.dirname(path), {v: n for v, n in by_value.items() if n}))
        legend.colours[path] = {colour: "" if _is_background(name) else name for colour, name in colours.items()}
    return legend
