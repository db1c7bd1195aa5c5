"""File names for an output: the source's stem, unless two would collide or Windows forbids it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from nodule_data.converters.tree import extension
from nodule_data.dataset.headers import CODECS
from nodule_data.dataset.model import Sample

_PLAIN = re.compile(r"[\w-]{5,200}", re.ASCII)
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u2028\u2029]|^[. ]| $')
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=$|\.)", re.IGNORECASE)
_MAX_STEM_BYTES = 200


def safe_stem(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    text = _DEVICE.sub(r"\1_", _FORBIDDEN.sub("_", text)) or "_"
    return text.encode()[-_MAX_STEM_BYTES:].decode(errors="ignore")


def is_rendered(sample: Sample) -> bool:
    """Whether the pixels must be encoded anew. A turned image is, since many readers ignore EXIF."""
    return sample.transform is not None or sample.orientation != 1


def _extension(sample: Sample) -> str:
    """What the file really is."""
    if is_rendered(sample):
        return ".png" if sample.codec == "WEBP" else CODECS.get(sample.codec, (".jpg",))[0]
    own, known = extension(sample.name), CODECS.get(sample.codec)
    return own if known is None or own in known[:2] else known[0]


def output_names(samples: Sequence[Sample], folder_of: Callable[[str], str]) -> list[str]:
    """A path for each image, with a stem that is unique in its folder whatever the letter case."""
    stems = [safe_stem(sample.name.rpartition("/")[2].rsplit(".", 1)[0]) for sample in samples]
    keys = [(folder_of(sample.split), stem.lower()) for sample, stem in zip(samples, stems, strict=True)]
    taken = Counter(keys)
    clashes = defaultdict(list)
    for i, key in enumerate(keys):
        if taken[key] > 1:
            clashes[key].append(i)
    for (folder, _), group in clashes.items():
        # Add what differs between them: their folders, else their extensions, else a number.
        folders = [samples[i].name.split("/")[:-1] for i in group]
        shared = set.intersection(*map(set, folders))
        longer = [
            "_".join([*(f for f in own if f not in shared), stems[i]]) for i, own in zip(group, folders, strict=True)
        ]
        repeated = Counter(name.lower() for name in longer)
        for i, name in zip(group, longer, strict=True):
            base = safe_stem(f"{name}_{extension(samples[i].name)[1:]}" if repeated[name.lower()] > 1 else name)
            stems[i], number = base, 1
            while stems[i].lower() != keys[i][1] and (folder, stems[i].lower()) in taken:
                number += 1
                stems[i] = f"{base}_{number}"
            taken[folder, stems[i].lower()] = 1
    return [f"{folder}/{stem}{_extension(s)}" for s, stem, (folder, _) in zip(samples, stems, keys, strict=True)]
