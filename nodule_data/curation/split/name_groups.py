"""What file names say about which images belong together."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from nodule_data.dataset.model import Sample
from nodule_data.system.findings import NoduleError

_EXTENSION = r"(?:jpe?g|png|bmp|tiff?|webp)"
_NUMBER = r"(?:[ _-]{0,2}\(?\d+(?:\.\d+)?\)?)?"
# These marks are made by augmenting tools only, so their bearers belong together even without the original.
_CERTAIN = re.compile(
    rf"(?:_{_EXTENSION})?\.rf\.[0-9a-z]{{6,}}$"
    rf"|(?:[._]{_EXTENSION})?[ _.-]+(?:aug(?:ment(?:ed|ation)?)?|rot(?:ated?|ation)?|[hv]?flip(?:ped)?|mirror(?:ed)?)"
    rf"(?:[_-]?(?:h|v|hv|lr|ud|x|y|horizontal|vertical))?{_NUMBER}(?:deg)?$"
    r"|^aug(?:mented)?\d*[_-](?=.*[a-z])"
)
# These are ordinary words too ("spot_dark_3"), so they count only if the original is there.
_LIKELY = re.compile(
    r"[ _.-]+(?:h|v|hv|(?:copy|副本|bright(?:er|ness)?|dark(?:er)?|nois[ey]|blur(?:red)?|contrast|gamma|resized?"
    rf"|scaled?|crop(?:ped)?|shift(?:ed)?){_NUMBER})$|^(?:copy of |(?:aug(?:mented)?|flip(?:ped)?|rot(?:ated)?)\d*[_-])"
)
_PUNCTUATION = str.maketrans(" .()", "----")  # as Roboflow rewrites a name
# With no original, more images than this on one name are a numbering scheme ("img_aug_0001"), and pixels decide.
_MAX_ORPHANS = 64


def _parts(name: str) -> tuple[str, str]:
    folder, _, file = name.rpartition("/")
    return folder, file.rpartition(".")[0] or file


def named_copies(names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Pairs of positions: an image named after another (`plate7_aug3`), and that one or a sibling."""
    parts = [_parts(name.lower()) for name in names]
    marked = [index for index, (_, stem) in enumerate(parts) if _CERTAIN.search(stem) or _LIKELY.search(stem)]
    if not marked:
        return
    by_stem: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (folder, stem) in enumerate(parts):
        by_stem[stem.translate(_PUNCTUATION)].setdefault(folder, index)
    orphans = defaultdict(list)
    for index in marked:
        folder, stem = parts[index]
        family, certain = None, True
        while shorter := _strip(stem):
            stem, certain = shorter[0], certain and shorter[1]
            key = stem.translate(_PUNCTUATION)
            if originals := by_stem.get(key):
                yield from ((original, index) for original in _nearest(originals, folder))
                break
            family = key if certain else family
        else:
            if family:
                orphans[family].append(index)
    for members in orphans.values():
        if len(members) <= _MAX_ORPHANS:
            yield from ((members[0], member) for member in members[1:])


def _strip(stem: str) -> tuple[str, bool] | None:
    for pattern in (_CERTAIN, _LIKELY):
        if (shorter := pattern.sub("", stem, count=1)) and shorter != stem:
            return shorter, pattern is _CERTAIN
    return None


def _nearest(originals: dict[str, int], folder: str) -> list[int]:
    """Of `lotA/001` and `lotB/001`, the one whose folder is most like the copy's; both if nothing tells."""
    if folder in originals:
        return [originals[folder]]
    shared = {index: len(set(other.split("/")) & set(folder.split("/"))) for other, index in originals.items()}
    most = max(shared.values())
    return [index for index, count in shared.items() if count == most]


def group_keys(names: Sequence[str], pattern: str) -> list[str | None]:
    """What `pattern` captures (or matches) in each file name, else in its stem, else in its path."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise NoduleError(f"--group {pattern}: not a regular expression ({error}). Example: '^(lot\\d+)_'") from None
    matches = (search(name.rpartition("/")[2]) or search(_parts(name)[1]) or search(name) for name in names)
    keys = [(match and ("/".join(filter(None, match.groups())) or match[0])) or None for match in matches]
    if names and not any(keys):
        raise NoduleError(f"--group {pattern}: matches no image name. The names look like {names[0]}.")
    return keys


def distinct_names(samples: Iterable[Sample], originals: Iterable[Sample]) -> tuple[Sample, ...]:
    """Number each new copy whose name is taken, as `a_h.jpg` may be by a photograph of that name."""
    owners = {sample.name: sample for sample in originals}
    result = []
    for sample in samples:
        name, number = sample.name, 1
        while owners.setdefault(name, sample) is not sample:
            number += 1
            stem, extension = posixpath.splitext(sample.name)
            name = f"{stem}-{number}{extension}"
        result.append(sample if number == 1 else replace(sample, name=name))
    return tuple(result)
