"""The files of a source folder, and which image an annotation belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from nodule_data.dataset.headers import IMAGE_EXTENSIONS
from nodule_data.dataset.model import UNSPLIT
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import MANIFEST, StrPath

_IGNORED = frozenset({"__macosx", "__pycache__", "$recycle.bin", "system volume information", "@eadir", MANIFEST})
ARCHIVES = frozenset({".zip", ".7z", ".rar", ".tar", ".gz", ".tgz", ".bz2", ".xz"})
_SPLIT = re.compile(r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)[-_ ]?(?:\d{4}|set|data|images?)?")
# Folder names that say what kind of file is inside, not which lot it is from.
_ROLE = re.compile(r"(jpeg)?images?|imgs?|labels?|ann(os?|s|otations?)?|jsons?|xmls?|txts?|jpe?gs?|pngs?|labelme")


def split_named(word: str) -> str | None:
    match = _SPLIT.fullmatch(word.lower())
    return match[match.lastindex or 0] if match else None


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> str:
    """The split that a relative folder's innermost telling name gives."""
    return next(filter(None, map(split_named, reversed(folder.split(os.sep)))), UNSPLIT)


@lru_cache(maxsize=4096)
def lot_of(folder: str) -> tuple[str, ...]:
    """The same for parallel folders, such as `a/images` and `a/labels`."""
    return tuple(part for part in re.split(r"[\\/]", folder.lower()) if not _ROLE.fullmatch(part))


def stem(path: str) -> str:
    name = path[max(path.rfind("/"), path.rfind("\\")) + 1 :]
    return name[: name.rfind(".")] if "." in name else name


def extension(path: str) -> str:
    return path[path.rfind(".") :].lower()


def image_stem(written: str) -> str:
    """The stem of an image name as an annotation or a list has it: with or without folders and extension."""
    return stem(written if extension(written) in IMAGE_EXTENSIONS else f"{written}.")


def _key(stem: str) -> str:
    """The same for a name in any letter case, as macOS spells its accents, and as Label Studio encodes it."""
    if "%" in stem:
        from urllib.parse import unquote

        stem = unquote(stem)
    return (stem if stem.isascii() else unicodedata.normalize("NFC", stem)).lower()


def _folder(path: str) -> str:
    return path[: path.rfind(os.sep)]


class Tree:
    """Every file below `root`, by extension, less hidden files and this tool's own outputs."""

    def __init__(self, root: str, only: str | None = None) -> None:
        self.root = root
        self.only = only  # the one annotation file to read, when the user named a file
        self.images: list[str] = []
        self.others: dict[str, list[str]] = defaultdict(list)
        self.findings: list[Finding] = []
        self.broken_links: list[str] = []
        self._prefix = os.path.join(root, "")
        self._walk()
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for image in self.images:
            self._by_stem[_key(stem(image))].append(image)

    def _walk(self) -> None:
        # Linked folders wait for the real ones, so that a folder reached both ways goes by its own name.
        folders, seen = [self.root], set()
        links: list[str] = []
        while folders or links:
            folder = (folders or links).pop()
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            try:
                entries = list(os.scandir(folder))
            except OSError as error:
                self.findings.append(Finding("unreadable", "error", self.name(folder), f"{error.strerror}."))
                continue
            if folder != self.root and any(entry.name == MANIFEST for entry in entries):
                message = "is an earlier output of nodule-data: left out. To read it too, give it as another source."
                self.findings.append(Finding("earlier-output", "warning", self.name(folder), message))
                continue
            for entry in entries:
                name = entry.name.lower()
                if name[0] == "." or name in _IGNORED:
                    continue
                if not name.isascii() and (shown := name.encode(errors="replace").decode()) != name:
                    message = "the name is not valid Unicode. Rename it, or unpack the archive with its encoding."
                    self.findings.append(Finding("bad-name", "error", f"{self.name(folder)}/{shown}", message))
                elif entry.is_symlink():
                    if os.path.isfile(entry.path):
                        self._add(entry.path)
                    elif os.path.isdir(entry.path) and not self._leads_above(entry.path):
                        links.append(entry.path)
                    elif not os.path.exists(entry.path):
                        self.broken_links.append(entry.path)
                elif entry.is_file():
                    self._add(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)
        for paths in (self.images, *self.others.values()):
            paths.sort()

    def _leads_above(self, link: str) -> bool:
        return self._prefix.startswith(os.path.join(os.path.realpath(link), ""))

    def _add(self, path: str) -> None:
        kind = extension(path)
        (self.images if kind in IMAGE_EXTENSIONS else self.others[kind]).append(path)

    def annotations(self, kind: str) -> list[str]:
        return [self.only] if self.only and extension(self.only) == kind else self.others[kind]

    def name(self, path: str) -> str:
        """A path as findings and samples show it: below the root, with forward slashes."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def holds(self, path: str) -> bool:
        return path.startswith(self._prefix)

    def split_of(self, *paths: str | None) -> str:
        """The split that the folders of the first telling path name."""
        for path in paths:
            if path and self.holds(path):
                split = split_of_folder(path[len(self._prefix) : path.rfind(os.sep)])
                if split != UNSPLIT:
                    return split
        return UNSPLIT

    @cached_property
    def image_set(self) -> frozenset[str]:
        return frozenset(self.images)

    def with_stem(self, wanted: str) -> list[str]:
        """The images of that stem. `a.jpg.txt` belongs to `a.jpg`, so a stem may end in an image's extension."""
        return self._by_stem.get(_key(wanted)) or [
            image for image in self._by_stem.get(_key(image_stem(wanted)), ()) if extension(image) == extension(wanted)
        ]

    @cached_property
    def _annotations_by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in (*self.others[".json"], *self.others[".xml"], *self.others[".txt"]):
            index[_key(stem(path))].append(path)
        return index

    def annotations_with_stem(self, wanted: str) -> list[str]:
        return self._annotations_by_stem.get(_key(wanted), [])

    @cached_property
    def _image_folders(self) -> frozenset[str]:
        return frozenset(map(_folder, self.images))

    def nearest_with_images(self, folder: str) -> str:
        """The folder if it has images at any depth, else the nearest one above it that has; at most the root."""
        while self.holds(folder) and not any(
            f"{own}{os.sep}".startswith(folder + os.sep) for own in self._image_folders
        ):
            folder = os.path.dirname(folder)
        return folder

    @cached_property
    def _by_lot(self) -> dict[tuple[tuple[str, ...], str], list[str]]:
        index = defaultdict(list)
        for image in self.images:
            index[lot_of(_folder(image)), _key(stem(image))].append(image)
        return index

    @cached_property
    def _annotated(self) -> frozenset[tuple[str, tuple[str, ...], str]]:
        by_stem = self._annotations_by_stem.items()
        return frozenset((extension(path), lot_of(_folder(path)), key) for key, paths in by_stem for path in paths)

    def near(self, annotation: str, wanted: str) -> list[str]:
        """Images of that stem beside the annotation, or in a parallel folder such as `images` for `labels`."""
        lot, found = lot_of(_folder(annotation)), self.with_stem(wanted)
        if len(found) > 1:
            return self._by_lot.get((lot, _key(stem(found[0]))), [])
        return [image for image in found if lot_of(_folder(image)) == lot]

    def find_image(self, annotation: str, stems: Iterable[str], written: str = "", context: str = "") -> str | None:
        """The image with the first of `stems` that has one: near the annotation, else anywhere in the tree.

        `written` is the path that the annotation gives, and `context` more folder names, to choose among several.
        """
        stems = list(stems)
        for wanted in stems:
            if found := self.near(annotation, wanted):
                return self._closest(found, annotation, written, context)
        kind = extension(annotation)
        for wanted in stems:
            # An image that has an annotation of its own is not the lost image of another lot's.
            found = [
                i for i in self.with_stem(wanted) if (kind, lot_of(_folder(i)), _key(wanted)) not in self._annotated
            ]
            if found:
                return self._closest(found, annotation, written, context)
        return None

    def _closest(self, images: list[str], annotation: str, written: str, context: str) -> str:
        if len(images) == 1:
            return images[0]
        *written_folders, written_name = re.split(r"[\\/]", written)
        clues = {*lot_of(self.name(_folder(annotation))), *lot_of("/".join(written_folders)), *lot_of(context)}
        clues.update(filter(None, map(split_named, list(clues))))

        def closeness(image: str) -> tuple[bool, int, bool, bool]:
            lot, name = lot_of(self.name(_folder(image))), os.path.basename(image)
            shared = sum(part in clues or split_named(part) in clues for part in lot)
            return (
                _folder(image) == _folder(annotation),
                shared,
                name.lower() == written_name.lower(),
                name == written_name,
            )

        first, second, *_ = sorted(images, key=closeness, reverse=True)
        if closeness(first) == closeness(second):
            raise ValueError(
                f"both {self.name(first)} and {self.name(second)} could be its image. Rename or remove one"
            )
        return first

    def at_path(self, folder: str, written: str) -> str | None:
        """The image at a path written in an annotation. Network shares are not tried: they stall, and leak names."""
        written = written.replace("\\", "/")
        if written.startswith("//") or extension(written) not in IMAGE_EXTENSIONS:
            return None
        path = os.path.normpath(os.path.join(folder, written))
        return path if path in self.image_set or (not self.holds(path) and os.path.isfile(path)) else None


def open_tree(path: StrPath) -> Tree:
    full = os.path.realpath(path)
    if not os.path.exists(full):
        raise NoduleError(f"{path}: no such folder. Check the path; one with spaces needs quotes.")
    if os.path.isdir(full):
        return Tree(full)
    if extension(full) in ARCHIVES:
        raise NoduleError(f"{path}: is an archive. Unpack it, and give the folder that it holds.")
    folder = os.path.dirname(full)
    name = os.path.basename(folder)
    return Tree(os.path.dirname(folder) if name.lower() == "annotations" or split_named(name) else folder, only=full)
