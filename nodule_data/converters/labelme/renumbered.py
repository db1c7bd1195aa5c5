"""Labelme files that were renumbered together with their images, so that each `imagePath` names a neighbour's image.

One such file cannot be told from a file that was saved under a wrong name. A chain of them can, if it starts at a
file whose earlier image name is gone: 4.json names the missing 3.jpg, so the 4.jpg that 5.json names is another by now.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodule_data.converters.drafts import Reading
from nodule_data.converters.labelme.abridged import read_abridged
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree, image_stem, stem
from nodule_data.system.text import to_utf8


def renumbered(tree: Tree, readings: Sequence[Reading], encoding: str | None) -> Iterator[str]:
    """Of the files that could not be read, those that belong to the image with their own name."""
    pairs = [(r.annotation, r.image, r.sample) for r in readings if r.annotation and r.image]
    pairs = [(file, image, sample) for file, image, sample in pairs if stem(file) == stem(image)]
    claims = defaultdict(list)  # by the image that they name: files, each with the image of its own name
    for file, own in ((file, image) for file, image, sample in pairs if sample is None):
        for named in tree.near(file, _named_stem(file, encoding)):
            claims[named].append((file, own))
    for first, image in ((file, image) for file, image, sample in pairs if sample and image in claims):
        if (earlier := _named_stem(first, encoding)) and not tree.near(first, earlier):
            while len(followers := claims.pop(image, [])) == 1:
                file, image = followers[0]
                yield file


def _named_stem(file: str, encoding: str | None) -> str:
    try:
        return image_stem(str(decode_json(to_utf8(read_abridged(file), encoding), dict).get("imagePath") or ""))
    except (OSError, ValueError, RecursionError):  # its reading has this error already
        return ""
