"""A YOLO dataset's class names and splits: `data.yaml`, `classes.txt` and lists of images."""

import os
from dataclasses import dataclass, field
from typing import Any

from nodule_data.converters.split_lists import settle
from nodule_data.converters.text import read_lines
from nodule_data.converters.tree import Tree, extension, split_named, stem
from nodule_data.dataset.model import UNSPLIT, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.text import read_bytes, to_text

_NAME_FILES = ("classes", "labels", "names", "predefined_classes")
_MAX_YAML_BYTES = 2**20


@dataclass
class Config:
    names: dict[int, str] = field(default_factory=dict)
    folder_names: dict[str, dict[int, str]] = field(default_factory=dict)  # LabelImg keeps a list in each folder
    members: dict[str, set[str]] = field(default_factory=dict)  # an image or a folder, and its splits
    files: set[str] = field(default_factory=set)  # the text files that are not labels
    keypoints: bool = False

    def names_for(self, label_file: str) -> dict[int, str]:
        return self.names or self.folder_names.get(os.path.dirname(label_file)) or self._nearest(label_file)

    def _nearest(self, label_file: str) -> dict[int, str]:
        folder = max(self.folder_names, key=lambda f: len(os.path.commonpath([f, label_file])), default="")
        return self.folder_names.get(folder, {})

    def splits_of(self, image: str) -> set[str]:
        path = image
        while path not in self.members and path != (path := os.path.dirname(path)):
            pass
        return self.members.get(path, set())

    def split_of(self, sample: Sample, tree: Tree, findings: list[Finding]) -> str:
        listed = self.splits_of(sample.image)
        return settle(listed, sample.name, findings) if listed else tree.split_of(sample.image)


def load_yaml(path: str, encoding: str | None = None) -> dict[str, Any]:
    """Every value as a string, so that `no` and `01` stay names. Nothing in the file is ever run."""
    import yaml

    try:
        data = read_bytes(path)
        if len(data) > _MAX_YAML_BYTES:
            raise ValueError("the file is past the limit of 1 MiB")
        if not data.strip():
            raise ValueError("the file is empty")
        document = yaml.load(to_text(data, encoding), yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise NoduleError(f"{path}: cannot be read ({' '.join(str(error).split()):.200}). Mend or remove it.") from None
    return document if isinstance(document, dict) else {}


def _names(path: str, names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(i).isdecimal() and isinstance(name, str) and name.strip() for i, name in pairs
    ):
        raise NoduleError(f"{path}: `names` must be a list of names, or map class ids to names.")
    return dict(sorted((int(i), name) for i, name in pairs))


def _locate(written: str, folder: str, tree: Tree) -> str | None:
    """The longest end of a written path that exists here: its start is often another machine's."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..") and ":" not in part]
    tails = (os.path.join(base, *parts[i:]) for i in range(len(parts)) for base in (folder, tree.root))
    return next(filter(os.path.exists, tails), None)


def _add_members(config: Config, split: str, written: str, folder: str, tree: Tree, options: ReadOptions) -> None:
    path = _locate(written, folder, tree)
    if path and extension(path) == ".txt":
        config.files.add(path)
        members = [_locate(line, os.path.dirname(path), tree) for line in read_lines(path, options.encoding)]
    else:
        members = [path]
    for member in filter(None, members):
        config.members.setdefault(member, set()).add(UNSPLIT if os.path.basename(member) == UNSPLIT else split)


def read_config(tree: Tree, options: ReadOptions) -> Config:
    config = Config()
    paths = tree.annotations(".yaml") + tree.annotations(".yml")
    documents = {path: load_yaml(path, options.encoding) for path in paths if tree.only in (None, path)}
    documents = {path: document for path, document in documents.items() if document.get("names")}
    if documents:
        first, *others = sorted(documents, key=lambda path: (path.count(os.sep), stem(path) != "data"))
        config.names = _names(first, documents[first]["names"])
        for other in others:
            if _names(other, documents[other]["names"]) != config.names:
                raise NoduleError(f"{first} and {other} name the classes differently. Give the right one as DATA.")
        config.keypoints = "kpt_shape" in documents[first]
        for key, value in documents[first].items():
            if split := split_named(key):
                for written in value if isinstance(value, list) else [value]:
                    if isinstance(written, str):
                        _add_members(config, split, written, os.path.dirname(first), tree, options)
    listed = bool(config.members)
    for path in tree.others[".names"] + tree.others[".txt"]:
        name = stem(path).lower()
        if extension(path) == ".names" or (name in _NAME_FILES and not tree.with_stem(name)):
            config.files.add(path)
            if not (names := read_lines(path, options.encoding)) and not config.names:
                raise NoduleError(f"{path}: is empty. List the class names in it, one a line, or remove it.")
            config.folder_names[os.path.dirname(path)] = dict(enumerate(names))
        elif not listed and (split := split_named(name)) and not tree.with_stem(name):
            _add_members(config, split, os.path.basename(path), os.path.dirname(path), tree, options)
    if not (config.names or config.folder_names):
        config.names = dict(enumerate(options.classes))
    # `train` and `val` naming the same images is how people say that there is no split.
    if all(splits >= {"train", "val"} for splits in config.members.values()):
        config.members = {member: {UNSPLIT} for member in config.members}
    return config
