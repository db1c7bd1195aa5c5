"""The class lists of a YOLO source, and which one speaks for a label file."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from nodule_data.converters.text import decode_json, read_text
from nodule_data.converters.tree import Tree, extension, lot_of, stem
from nodule_data.system.findings import Finding, NoduleError

Names = dict[int, str]
_NAME_FILES = ("classes", "labels", "names", "predefined_classes")


class ClassList(NamedTuple):
    path: str
    folder: str  # that it speaks for, with those parallel to it and below it
    names: Names

    @property
    def is_yaml(self) -> bool:
        return extension(self.path).startswith(".y")

    def is_part_of(self, other: "ClassList") -> bool:
        return self.names.items() <= other.names.items()


def speaks_for(folder: str, label_folder: str) -> bool:
    """Whether a list in `folder` is in the labels' lot, or in a lot above it."""
    return lot_of(label_folder)[: len(lot_of(folder))] == lot_of(folder)


@dataclass
class ClassLists:
    lists: list[ClassList]  # in order of precedence
    default: Names  # where there is no list
    _chosen: dict[str, ClassList | None] = field(default_factory=dict)

    def _own(self, folder: str) -> list[ClassList]:
        """The lists of the folder's lot, else of the nearest lot above it."""
        above = [each for each in self.lists if speaks_for(each.folder, folder)]
        nearest = max((len(lot_of(each.folder)) for each in above), default=0)
        return [each for each in above if len(lot_of(each.folder)) == nearest]

    def list_for(self, folder: str) -> ClassList | None:
        """Raises `ValueError` if only other lots have lists, and these differ."""
        if folder not in self._chosen:
            own = self._own(folder)
            if not own and (other := next((each for each in self.lists if each.names != self.lists[0].names), None)):
                raise ValueError(
                    f"its folder has no class list, and {self.lists[0].path} and {other.path} differ. "
                    "Copy the right one into its folder"
                )
            # A YAML file is what training reads. Of the others, LabelImg keeps the true one among the labels.
            own.sort(key=lambda each: (not each.is_yaml, each.folder != folder))
            self._chosen[folder] = next(iter(own or self.lists), None)
        return self._chosen[folder]

    def names_for(self, label_file: str) -> Names:
        chosen = self.list_for(os.path.dirname(label_file))
        return chosen.names if chosen else self.default

    def doubts(self, tree: Tree, folders: set[str]) -> list[Finding]:
        """For folders of labels that were read: the lists that were overruled, or borrowed from another lot."""
        chosen = {folder: found for folder in sorted(folders) if (found := self.list_for(folder))}
        owned = {found.path for folder, found in chosen.items() if self._own(folder)}
        findings = [
            Finding("class-list", "warning", tree.name(folder), f"has no class list: uses {tree.name(found.path)}.")
            for folder, found in chosen.items()
            if not self._own(folder) and found.path in owned
        ]
        for each in self.lists:
            if chosen and all(each.names != found.names for found in chosen.values()):
                message = "names other classes than the list that is used. If it is the right one, remove the others."
                findings.append(Finding("class-list", "warning", tree.name(each.path), message))
            elif each.is_yaml:
                findings += _overruling(tree, each, chosen)
            elif len(each.names) <= max(each.names) and extension(each.path) != ".json":
                message = "has a blank line. It takes up a class id, as in LabelImg."
                findings.append(Finding("class-list", "warning", tree.name(each.path), message))
        return findings


def _overruling(tree: Tree, yaml: ClassList, chosen: dict[str, ClassList]) -> list[Finding]:
    """The lists of single lots that are used in place of a YAML file above them."""
    lists = {own.path: own for folder, own in chosen.items() if speaks_for(yaml.folder, folder) and not own.is_yaml}
    message = f"differs from {tree.name(yaml.path)}, and is used for its own lot. If it is wrong, remove it."
    return [Finding("class-list", "warning", tree.name(p), message) for p in lists if not lists[p].is_part_of(yaml)]


def name_files(tree: Tree, may_be_labels: bool = True) -> list[str]:
    """`classes.txt` and the like, Darknet's `.names` and Roboflow's `_darknet.labels`.

    Where text files may be labels, `classes.txt` beside `classes.jpg` is that image's.
    """
    texts = [path for path in tree.others[".txt"] if stem(path).lower() in _NAME_FILES]
    texts = [path for path in texts if not (may_be_labels and tree.with_stem(stem(path)))]
    texts.sort(key=lambda path: _NAME_FILES.index(stem(path).lower()))
    return tree.others[".names"] + tree.others[".labels"] + texts


class _Category(Struct):
    id: int
    name: str


class _Notes(Struct):
    categories: list[_Category]


def read_notes(tree: Tree, encoding: str | None) -> list[ClassList]:
    """Label Studio's `notes.json`. Other files of that name are reported with the files that are not read."""
    lists = []
    for path in tree.others[".json"]:
        if stem(path).lower() == "notes":
            with suppress(ValueError, NoduleError):
                notes: _Notes = decode_json(read_text(path, encoding).encode(), _Notes)
                if names := {category.id: category.name for category in notes.categories}:
                    lists.append(ClassList(path, os.path.dirname(path), dict(sorted(names.items()))))
    return lists


def names_by_line(text: str) -> Names:
    """A class's id is its line's number, from 0."""
    return {key: line.strip() for key, line in enumerate(text.splitlines()) if line.strip()}


def read_name_file(path: str, encoding: str | None) -> ClassList:
    if not (names := names_by_line(read_text(path, encoding))):
        raise NoduleError(f"{path}: is empty. List the class names in it, one on each line, or remove it.")
    return ClassList(path, os.path.dirname(path), names)
