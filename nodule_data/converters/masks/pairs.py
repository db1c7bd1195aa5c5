"""Which pictures are masks by their names, which image each belongs to, and what its folder says of its class."""

import os
import re
from functools import lru_cache

from nodule_data.converters.tree import Tree, extension, image_stem, lot_of, split_named, stem
from nodule_data.converters.verdicts import says_good

_MASK = r"masks?|ground[-_ ]?truths?|gts?|labels?|ann(?:os?|s|otations?|_dir)?|seg(?:s|mentation(?:s|class|object)?)?"
_MASK_FOLDER = re.compile(rf"(?i)(?:(.+)[-_ ])?(?:{_MASK})(?:[-_ ](train|val|valid|test|png|dir))?")
_IMAGE_FOLDER = re.compile(r"(?i)(?:(.+)[-_ ])?(?:(?:jpeg)?images?|imgs?|img_dir)(?:[-_ ](.+))?")
_SUFFIX = re.compile(r"(?i)[-_. ](?:mask|gt|label|seg)$")
_JPEG = (".jpg", ".jpeg", ".jfif")


@lru_cache(maxsize=4096)
def _is_mask_folder(folder: str) -> bool:
    """The innermost name that tells the kind of file decides."""
    for name in reversed(folder.split("/")):
        if (is_mask := bool(_MASK_FOLDER.fullmatch(name))) or _IMAGE_FOLDER.fullmatch(name):
            return is_mask
    return False


def _folder(tree: Tree, path: str) -> str:
    return tree.name(path).rpartition("/")[0]


def is_named_mask(tree: Tree, path: str) -> bool:
    """By its folder, or by the end of its name, unless that is simply the name that it shares with its own mask."""
    if _is_mask_folder(_folder(tree, path)):
        return True
    own = stem(path)
    if not _SUFFIX.search(own):
        return False
    words, folders = _words(_folder(tree, path)), [_folder(tree, other) for other in tree.with_stem(own)]
    if any(_is_mask_folder(folder) and _words(folder) == words for folder in folders):
        return False
    return len(folders) == 1 or bool(tree.with_stem(_SUFFIX.sub("", own)))


def candidates(tree: Tree) -> list[str]:
    """The pictures that are named as masks, and the PNG files of a folder where PNG files have twins of another kind.

    A JPEG is one only if its name says "mask", since photographs often lie in folders such as `labels`.
    """
    lossless = [path for path in tree.images if not path.lower().endswith(_JPEG)]
    named = {path for path in lossless if is_named_mask(tree, path)}
    named.update(path for path in tree.images if "mask" in tree.name(path).lower() and is_named_mask(tree, path))
    pngs = [path for path in lossless if extension(path) == ".png" and path not in named]
    folders = {os.path.dirname(path) for path in pngs if _twins(tree, path)}
    return sorted(named.union(path for path in pngs if folders and os.path.dirname(path) in folders))


def _twins(tree: Tree, path: str) -> list[str]:
    others = tree.with_stem(stem(path))
    return [o for o in others if o != path and os.path.dirname(o) == os.path.dirname(path)] if len(others) > 1 else []


def _telling(name: str) -> list[str]:
    """What a folder's name says besides the kind of file in it: `train` for `train_masks`."""
    kind = _MASK_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name)
    return [word for word in (kind.groups() if kind else (name,)) if word and lot_of(word)]


@lru_cache(maxsize=4096)
def _words(folder: str) -> frozenset[str]:
    return frozenset(split_named(word) or word.lower() for name in folder.split("/") for word in _telling(name))


def image_of(tree: Tree, mask: str, masks: frozenset[str]) -> str | None:
    """Raises `ValueError` if two images fit equally well."""
    own = _words(_folder(tree, mask))
    for wanted in dict.fromkeys((image_stem(stem(mask)), _SUFFIX.sub("", stem(mask)))):
        images = [image for image in tree.with_stem(wanted) if image not in masks]
        if len(images) == 1:
            return images[0]
        # MVTec's `ground_truth/crack` goes with `test/crack`, and `masks/crack` may go with `images`.
        words = {image: _words(_folder(tree, image)) for image in images}
        ranked = sorted((len(own ^ its), image) for image, its in words.items() if own <= its or its <= own)
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            first, second = (tree.name(image) for _, image in ranked[:2])
            raise ValueError(f"both {first} and {second} could be its image. Rename or remove one")
        if ranked:
            return ranked[0][1]
    return None


@lru_cache(maxsize=4096)
def _innermost(folder: str) -> str | None:
    words = (word for name in reversed(folder.split("/")) for word in _telling(name))
    return next((word for word in words if not split_named(word)), None)


def folder_name(tree: Tree, path: str) -> str | None:
    """The innermost folder name that is not a split or a kind of file."""
    return _innermost(_folder(tree, path))


def in_good_folder(tree: Tree, path: str) -> bool:
    return says_good(folder_name(tree, path) or "")


def is_sorted_by_class(tree: Tree, mask: str) -> bool:
    """Whether it lies in a folder below that of the masks, or beside its image under the same name."""
    return _is_mask_folder(_folder(tree, mask).rpartition("/")[0]) or not is_named_mask(tree, mask)
