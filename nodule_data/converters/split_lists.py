"""Splits that a source gives as lists of images, or by naming folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from nodule_data.converters.signatures import glance
from nodule_data.converters.text import read_lines
from nodule_data.converters.tree import Tree, image_stem, split_named, stem
from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.dataset.model import SPLIT_ORDER, UNSPLIT, Sample
from nodule_data.system.findings import Finding

_BOTH = "trainval"
_FILLER = r"[-_ ]?(?:list|files?|names|ids|split)"
# A line starts with an image. PaddleDetection adds its annotation file, and others add columns of numbers.
_LINE = rf'(?i)"?(.+?\.(?:{"|".join(kind[1:] for kind in IMAGE_EXTENSIONS)}|xml|json|txt))"?(?:[\s,;]+(.*))?'
_VOC_TASKS = ("layout", "segmentation", "action")
_CLASS_ROW = r"\s*[^\r\n]+?[ \t]+(-1|0|1)[ \t]*([\r\n]|\Z)"  # an image, and whether it shows the list's class


def settle(splits: Iterable[str], name: str, findings: list[Finding]) -> str:
    """The one split of an image. Listed in several, it stays out of training, and that is reported."""
    named = sorted(
        set(splits) - {UNSPLIT}, key=lambda split: (split in SPLIT_ORDER and SPLIT_ORDER.index(split), split)
    )
    if len(named) > 1:
        findings.append(
            Finding("leakage", "warning", name, f"is listed in {' and '.join(named)}: kept in {named[-1]}.")
        )
    return named[-1] if named else UNSPLIT


@dataclass
class SplitLists:
    members: dict[str, set[str]] = field(default_factory=dict)  # a file or a folder, and its splits
    files: set[str] = field(default_factory=set)  # the lists that were read
    findings: list[Finding] = field(default_factory=list)

    def add(self, member: str, split: str) -> None:
        self.members.setdefault(member, set()).add(split)

    def add_list(self, tree: Tree, path: str, split: str, encoding: str | None, below: str = "") -> None:
        """Add the images that a list names, of those `below` a folder."""
        self.files.add(path)
        name, has_columns = tree.name(path), False
        for line in read_lines(path, encoding):
            parts = re.fullmatch(_LINE, line)
            has_columns |= bool(parts and parts[2] and re.search(r"([\d.]+[\s,;]+){3}\d", parts[2]))
            written = parts[1] if parts else line
            found = _listed_files(tree, written, split, below)
            for member in found:
                self.add(member, split)
            if not found and not line.startswith("#"):
                message = f"lists {written:.200}, which is not in the dataset. Add the image, or remove that line."
                self.findings.append(Finding("listed-missing", "warning", name, message))
        if has_columns:
            message = "has numbers after the images' names. They may be boxes, but only the names are read."
            self.findings.append(Finding("unread-field", "warning", name, message))

    def splits_of(self, path: str) -> set[str]:
        """The splits of a file, else those of the nearest folder above it that has any."""
        while path not in self.members and path != (path := os.path.dirname(path)):
            pass
        return self.members.get(path, set())

    def split_of(self, sample: Sample, findings: list[Finding]) -> str:
        splits = self.splits_of(sample.image) or self.members.get(sample.origin.annotation or "", set())
        if _BOTH in splits:
            splits = splits - {_BOTH} | (set() if "val" in splits else {"train"})
        return settle(splits, sample.name, findings) if splits else sample.split


def _listed_files(tree: Tree, written: str, split: str, below: str) -> list[str]:
    """The images that a line may mean, else the annotation files. It has as many of their folders as it takes."""
    wanted = image_stem(re.sub(r"(?i)\.(xml|json|txt)$", "", written))
    found = [path for path in tree.with_stem(wanted) or tree.annotations_with_stem(wanted) if path.startswith(below)]
    if len(found) < 2:
        return found
    *folders, name = re.split(r"[\\/]", written.lower())

    def fit(path: str) -> tuple[int, bool, bool]:
        *own_folders, own_name = path.lower().split(os.sep)
        shared = sum(takewhile(bool, map(str.__eq__, reversed(folders), reversed(own_folders))))
        # Two splits' folders may each hold an image of this name, and each list then means its own.
        return shared, own_name == name, tree.split_of(path) in (("train", "val") if split == _BOTH else (split,))

    best = max(map(fit, found))
    return [path for path in found if fit(path) == best]


def _split_of_list(path: str) -> str | None:
    """`train.txt`, `val_list.txt`, `trainval.txt` and the like."""
    word = re.sub(rf"^{_FILLER}[-_ ]|{_FILLER}$", "", stem(path).lower())
    return word if word in (_BOTH, UNSPLIT) else split_named(word)


def find_split_lists(tree: Tree, encoding: str | None) -> SplitLists:
    """The lists that are named after a split. Each speaks for the nearest folder above it that holds images."""
    by_base: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for path in tree.others[".txt"]:
        if not tree.with_stem(stem(path)) and (split := _split_of_list(path)):
            folder = os.path.dirname(path)
            by_base[tree.nearest_with_images(folder)][folder][path] = split
    lists = SplitLists()
    for base, folders in by_base.items():
        # Of several sets of lists, one counts: `ImageSets/Layout` and the like belong to other tasks.
        first = min(folders, key=lambda folder: (os.path.basename(folder).lower() != "main", len(folder), folder))
        for path, split in folders[first].items():
            lists.add_list(tree, path, split, encoding, os.path.join(base, ""))
        if os.path.basename(first).lower() == "main":
            _pass_over_voc_lists(tree, first, lists)
    return lists


def _pass_over_voc_lists(tree: Tree, main: str, lists: SplitLists) -> None:
    """VOC repeats the splits of `ImageSets/Main` for each class and for each other task."""
    sets, repeats = os.path.join(os.path.dirname(main), ""), []
    for path in tree.others[".txt"]:
        if path.startswith(sets) and path not in lists.files:
            task = os.path.dirname(path).removeprefix(sets).lower()
            if task in _VOC_TASKS or (task == "main" and "_" in stem(path) and re.match(_CLASS_ROW, glance(path))):
                repeats.append(path)
    if repeats:
        lists.files.update(repeats)
        message = f"has {len(repeats):,} lists for single classes or for VOC's other tasks: skipped."
        lists.findings.append(Finding("not-annotation", "info", tree.name(os.path.dirname(main)), message))
