"""A dataset that is read to be labelled: an image is unlabelled until somebody has said what it shows."""

from os import PathLike

from msgspec.structs import replace

from nodule_data.converters.detect import open_source
from nodule_data.converters.read import Data, read_dataset
from nodule_data.converters.table import READERS, reader_named
from nodule_data.converters.tree import Tree
from nodule_data.dataset.model import Dataset, Source
from nodule_data.dataset.options import ReadOptions


def read_with_unlabelled(data: Data, options: ReadOptions) -> Dataset:
    """A folder of nothing but images will get Labelme files."""
    if options.unlabelled == "skip":
        options = replace(options, unlabelled="keep")
    if options.format is None and isinstance(data, str | PathLike) and _has_only_images(open_source(data, options)[0]):
        options = replace(options, format="labelme")
    dataset = read_dataset(data, options)
    if options.unlabelled == "good" or not reader_named(dataset.format).missing_is_good:
        return dataset
    samples = (s if s.origin.annotation or s.boxes else replace(s, labelled=False) for s in dataset.samples)
    findings = (finding for finding in dataset.findings if finding.code != "no-label-file")  # here they only wait
    return replace(dataset, samples=tuple(samples), findings=tuple(findings))


def labelled_sources(dataset: Dataset, options: ReadOptions) -> dict[str, Source]:
    """`dataset.originals`, to be read again without the images that still wait. `options` are those that it got."""
    return {
        root: replace(source, options=replace(source.options, unlabelled=options.unlabelled))
        if source.path in dataset.sources
        else source
        for root, source in dataset.originals.items()
    }


def _has_only_images(tree: Tree) -> bool:
    """Files that are too broken to recognise count as annotations, so that reading them says what is wrong."""
    if tree.only or not tree.images or any(tree.others[kind] for kind in (".json", ".xml", ".txt")):
        return False
    return not any(reader.recognises(path) for reader in READERS.values() for path in reader.files(tree))
