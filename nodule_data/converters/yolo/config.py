"""A YOLO dataset's class names and splits: `data.yaml`, `classes.txt` and lists of images."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from nodule_data.converters.split_lists import SplitLists, find_split_lists
from nodule_data.converters.tree import Tree, extension, lot_of, open_tree, split_named, stem
from nodule_data.converters.yolo.class_lists import (
    ClassList,
    ClassLists,
    name_files,
    read_name_file,
    read_notes,
    speaks_for,
)
from nodule_data.converters.yolo.columns import find_key_points
from nodule_data.dataset.model import UNSPLIT
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.text import read_bytes, to_text

YOLOV5_YAML = "yolov5.yaml"
_YAML = (".yaml", ".yml")
_NOTHING = ("", "null", "~")
_MAX_YAML_BYTES = 2**20


@dataclass
class Config:
    classes: ClassLists
    splits: SplitLists
    yamls: list[str]  # those that name classes
    label_files: list[str]
    key_point_values: int = 0  # the numbers after each row's box, which are not read
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Label Studio's files that name classes


def load_yaml(path: str, encoding: str | None = None) -> dict[str, Any]:
    """Every value as a string, so that `no` and `01` stay names. Nothing in the file is ever run."""
    import yaml

    try:
        data = read_bytes(path)
        if len(data) > _MAX_YAML_BYTES:
            raise ValueError("the file is past the limit of 1 MiB")
        if not data.strip():
            raise ValueError("the file is empty")
        text = to_text(data, encoding)
        document = yaml.load(text, yaml.BaseLoader)
        _check_class_ids(yaml.compose(text, yaml.BaseLoader))
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise NoduleError(f"{path}: cannot be read ({' '.join(str(error).split()):.200}). Fix or remove it.") from None
    return document if isinstance(document, dict) else {}


def _check_class_ids(root: Any) -> None:
    """Of two equal keys, YAML's loader keeps the last without a word."""
    for key, names in root.value if root and root.id == "mapping" else ():
        if key.value == "names" and names.id == "mapping":
            ids = Counter(class_id.value for class_id, _ in names.value)
            if twice := [class_id for class_id, count in ids.items() if count > 1]:
                raise ValueError(f"two classes share the id {twice[0]}")


def _names(path: str, names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(i).isdecimal() and isinstance(name, str) and name.strip() for i, name in pairs
    ):
        raise NoduleError(f"{path}: `names` must be a list of names, or map class ids to names.")
    return dict(sorted((int(i), name) for i, name in pairs))


def _locate(written: str, folders: list[str], tree: Tree) -> str | None:
    """The longest end of a written path that exists here: its start is often another machine's."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..") and ":" not in part]
    if written.strip("/\\") == ".":
        return folders[0]
    tails = (os.path.join(base, *parts[i:]) for i in range(len(parts)) for base in (*folders, tree.root))
    return next(filter(os.path.exists, tails), None)


def _written_root(path: str, document: dict[str, Any]) -> str | None:
    """The folder that the key `path` leads to. Network shares are not tried: they stall, and leak names."""
    written = document.get("path")
    if not isinstance(written, str) or not written or (written := written.replace("\\", "/")).startswith("//"):
        return None
    here = os.path.dirname(path)
    folders = (os.path.join(base, written) for base in (here, os.path.join(here, "datasets"), os.getcwd()))
    return next((os.path.realpath(folder) for folder in folders if os.path.isdir(folder)), None)


def _split_paths(document: dict[str, Any]) -> list[tuple[str, str]]:
    pairs = ((split_named(key), value if isinstance(value, list) else [value]) for key, value in document.items())
    return [(split, p) for split, paths in pairs if split for p in paths if isinstance(p, str) and p not in _NOTHING]


def open_yaml(path: str, options: ReadOptions) -> Tree | None:
    """The files round a YAML file that is given as the dataset, or those where its `path` leads."""
    if extension(path) not in _YAML or not os.path.isfile(path):
        return None
    document = load_yaml(path, options.encoding)
    root, here = _written_root(path, document), os.path.dirname(path)
    # A copied dataset's `path` still leads to the original, but its own images lie beside the file.
    is_copy = os.path.isabs(str(document.get("path"))) and any(
        not os.path.isabs(written) and os.path.exists(os.path.join(here, written))
        for _, written in _split_paths(document)
    )
    if root is None or is_copy or root.startswith(os.path.join(here, "")):
        return open_tree(path)
    return Tree(root, only=path)


def _folder_of(path: str, document: dict[str, Any], tree: Tree) -> str:
    """The folder that a YAML file speaks for."""
    root, here = _written_root(path, document), os.path.dirname(path)
    if root and not tree.holds(os.path.join(root, "")):
        root = None
    if root is None and isinstance(written := document.get("path"), str):
        root = _locate(written, [here], tree)
    folder = tree.nearest_with_images(root or here)
    return folder if tree.holds(folder) else tree.root


def _add_splits(
    config: Config, path: str, folder: str, document: dict[str, Any], tree: Tree, encoding: str | None
) -> None:
    for split, written in _split_paths(document):
        member = _locate(written, [folder, os.path.dirname(path)], tree)
        if member is None:
            message = f"gives {written:.200} for {split}, which is not in the dataset."
            config.findings.append(Finding("listed-missing", "warning", tree.name(path), message))
        elif os.path.isfile(member) and member not in tree.image_set:
            config.splits.add_list(tree, member, split, encoding, os.path.join(folder, ""))
        else:
            config.splits.add(member, UNSPLIT if os.path.basename(member) == UNSPLIT else split)


def _read_yamls(config: Config, tree: Tree, options: ReadOptions) -> list[dict[str, Any]]:
    """Take class names and splits from the first YAML file of each folder, and return those files' contents."""
    paths = [path for kind in _YAML for path in tree.annotations(kind) if tree.only in (None, path)]
    first: dict[str, ClassList] = {}
    documents = []
    for path in sorted(paths, key=lambda path: (path.count(os.sep), stem(path) != "data")):
        if not (document := load_yaml(path, options.encoding)).get("names") and path != tree.only:
            continue
        config.yamls.append(path)
        if os.path.basename(path) == YOLOV5_YAML and first:  # our copy of data.yaml, which a user may have edited
            continue
        folder = _folder_of(path, document, tree)
        own = ClassList(path, folder, _names(path, document.get("names") or []))
        if first.setdefault(folder, own) is own:
            config.classes.lists += [own] * bool(own.names)
            _add_splits(config, path, folder, document, tree, options.encoding)
            documents.append(document)
        elif own.names != first[folder].names:
            raise NoduleError(
                f"{first[folder].path} and {path} name the classes differently. Give the right one as DATA."
            )
    return documents


def read_config(tree: Tree, options: ReadOptions) -> Config:
    config = Config(ClassLists([], dict(enumerate(options.classes))), SplitLists(), [], [])
    documents = _read_yamls(config, tree, options)
    names = name_files(tree)
    if not config.splits.members:
        config.splits = find_split_lists(tree, options.encoding)
    # `train` and `val` naming the same images is how people say that there is no split.
    if all(splits >= {"train", "val"} for splits in config.splits.members.values()):
        config.splits.members = {member: {UNSPLIT} for member in config.splits.members}
    others = {*names, *config.splits.files}
    config.label_files = [path for path in tree.others[".txt"] if path not in others]
    if tree.only:
        config.label_files = _labels_of_yaml(config, tree)
    _add_class_lists(config, names, tree, options.encoding)
    _find_key_points(config, documents, tree, options)
    return config


def _add_class_lists(config: Config, paths: list[str], tree: Tree, encoding: str | None) -> None:
    lists, notes = config.classes.lists, read_notes(tree, encoding)
    config.notes, has_yaml = [each.path for each in notes], bool(lists)
    if tree.only and has_yaml:  # the lists of its neighbours do not count
        folders = set(map(os.path.dirname, config.label_files))
        paths = [path for path in paths if any(speaks_for(os.path.dirname(path), folder) for folder in folders)]
        notes = [each for each in notes if any(speaks_for(each.folder, folder) for folder in folders)]
    lists += [read_name_file(path, encoding) for path in paths if os.path.getsize(path) or not has_yaml]
    # Label Studio also writes its names to `classes.txt`, and classes are added only there.
    lists += [own for own in notes if not any(own.folder == each.folder and own.is_part_of(each) for each in lists)]


def _labels_of_yaml(config: Config, tree: Tree) -> list[str]:
    """A YAML file that is given as the dataset means only the images that it lists, not their neighbours."""
    if not config.splits.members:
        folder = os.path.join(config.classes.lists[0].folder if config.classes.lists else tree.root, "")
        return [path for path in config.label_files if path.startswith(folder)]
    lots = {lot_of(os.path.dirname(image)) for image in tree.images if config.splits.splits_of(image)}

    def is_listed(path: str) -> bool:
        images = tree.near(path, stem(path)) or tree.with_stem(stem(path))
        return any(map(config.splits.splits_of, images)) if images else lot_of(os.path.dirname(path)) in lots

    return list(filter(is_listed, config.label_files))


def _find_key_points(config: Config, documents: list[dict[str, Any]], tree: Tree, options: ReadOptions) -> None:
    if any(document.get("task") in ("segment", "obb") for document in documents):
        return
    count, certainty = find_key_points(config.label_files, options.encoding)
    for shape in (document["kpt_shape"] for document in documents if "kpt_shape" in document):
        if not (isinstance(shape, list) and len(shape) == 2 and all(re.fullmatch(r"\d{1,4}", str(n)) for n in shape)):
            raise NoduleError(f"{config.yamls[0]}: `kpt_shape` must be two numbers, as in [17, 3].")
        count, certainty = int(shape[0]) * int(shape[1]), "sure"
    if certainty == "likely":
        raise NoduleError(
            f"{tree.root}: the rows may be boxes with key points, or polygons. Say which in data.yaml: "
            f"`kpt_shape: [{count // 2}, 2]` or `task: segment`."
        )
    config.key_point_values = count
    if count and config.label_files:
        message = f"each row has {count} numbers after its box. They are key points, and are not read."
        config.findings.append(Finding("unread-field", "warning", tree.name(config.label_files[0]), message))
