"""Which format a source holds, told by the content of its files."""

import os

from nodule_data.converters.format import Reader
from nodule_data.converters.table import READERS
from nodule_data.converters.tree import Tree, open_tree, stem
from nodule_data.converters.unread_files import describe_other
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

_SAMPLE = 24


def open_source(path: StrPath, options: ReadOptions) -> tuple[Tree, str | None]:
    """A source's files, and its format if the path itself tells that."""
    for name, reader in READERS.items():
        if reader.open_config and (tree := reader.open_config(os.path.realpath(path), options)):
            return tree, name
    return open_tree(path), None


def _coverage(tree: Tree, reader: Reader) -> float:
    """About how many images the format's files label."""
    paths = [path for path in reader.files(tree) if tree.only in (None, path)]
    sample = paths[:: 1 + len(paths) // _SAMPLE]
    share = sum(map(reader.recognises, sample)) / max(len(sample), 1)
    return share * len(paths) if reader.per_image or not share else max(len(tree.images), 1)


def detect_format(tree: Tree) -> str:
    """The first format, in the table's order, that labels at least half as many images as the fullest one."""
    coverage = {name: _coverage(tree, reader) for name, reader in READERS.items()}
    found = [name for name, count in coverage.items() if count]
    if not found:
        return _format_of_broken_files(tree)
    chosen = next(name for name in found if 2 * coverage[name] >= max(coverage.values()))
    # Beside one file for all images, only what comes before it in the table may hold a person's newer work.
    for other in found if READERS[chosen].per_image else found[: found.index(chosen)]:
        if other != chosen and READERS[other].per_image:
            _check_rival(tree, chosen, other)
    return chosen


def _is_named_after_an_image(tree: Tree, path: str) -> bool:
    """A mask is a picture itself, so its name alone says nothing."""
    return path not in tree.image_set and bool(tree.with_stem(stem(path)))


def _format_of_broken_files(tree: Tree) -> str:
    """Files too broken or too empty to recognise go to the reader of their kind, which says what is wrong with each."""
    for name, reader in READERS.items():
        if any(_is_named_after_an_image(tree, path) for path in reader.files(tree) if tree.only in (None, path)):
            return name
    paths = [tree.only] if tree.only else sorted(path for paths in tree.others.values() for path in paths)
    raise NoduleError(
        f"{tree.only or tree.root}: no annotations can be read here. The formats are: {', '.join(READERS)}. "
        "Give the folder that holds the annotations and their images, or name the format with --from.",
        filter(None, (describe_other(tree, path) for path in paths)),
    )


def _check_rival(tree: Tree, chosen: str, other: str) -> None:
    """Reading one format must not lose what only the other holds."""
    reader, rival = READERS[chosen], READERS[other]
    labelled = {stem(path).lower() for path in reader.files(tree) if reader.per_image}
    for path in rival.files(tree):
        if stem(path).lower() not in labelled and _is_named_after_an_image(tree, path) and rival.recognises(path):
            raise NoduleError(
                f"{tree.root}: holds both {chosen} and {other} annotations (such as {tree.name(path)}). Choose one "
                "with --from, or put each in its own folder and give both folders."
            )
