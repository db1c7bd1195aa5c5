"""The one data model. Records are frozen: change them with `msgspec.structs.replace`.

Coordinates are float pixels, origin top left, in the EXIF-upright image. Paths are absolute strings, since
200,000 `Path` objects cost seconds.
"""

from collections import Counter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.stored_paths import StoredPath

Point = tuple[float, float]
XYXY = tuple[float, float, float, float]
# The two raw values of a 12- or 16-bit image that become 0 and 255.
Intensity = tuple[float, float]
Version = tuple[str, str, str | None]  # a photograph's root, name and digest

UNSPLIT = "all"
SPLIT_ORDER = ("train", "val", "test")
HELD_OUT = ("val", "test")
# The label of a region that is neither learned nor scored, for any class. Such a box is a crowd, and this is no class.
IGNORED = "__ignore__"


class Shape(Struct, frozen=True, gc=False, omit_defaults=True):
    """What was drawn. `kind` is a Labelme shape type; a mask is a base64 PNG between two inclusive corners."""

    kind: str
    points: tuple[Point, ...]
    mask: str | None = None
    extra: dict[str, Any] | None = None  # Labelme's flags, description, group id and unknown keys


class MadeBy(Struct, frozen=True, gc=False, omit_defaults=True):
    """The model that suggested a box."""

    model: str
    corrected: bool = False  # a person then moved or renamed it
    prelabel: bool = False  # the image had no labels before, so the model also chose what was left out


class Box(Struct, frozen=True, gc=False, omit_defaults=True):
    """One defect.

    `id` is the position, from 0, of its first shape among those that the origin's file lists for the image.
    `shapes` is empty for a plain rectangle, and holds several for a grouped instance.
    """

    label: str
    xyxy: XYXY
    id: int = 0
    shapes: tuple[Shape, ...] = ()
    difficult: bool = False
    crowd: bool = False
    score: float | None = None
    made_by: MadeBy | None = None  # None: a person


class Transform(Struct, frozen=True, gc=False, omit_defaults=True):
    """Cut a window out of an image, then mirror it."""

    x: int
    y: int
    width: int
    height: int
    flip_h: bool = False
    flip_v: bool = False


class Origin(Struct, frozen=True, gc=False, omit_defaults=True):
    """The user's own files behind an image, however many conversions lie between."""

    root: StoredPath
    name: str
    format: str
    annotation: StoredPath | None = None
    coco_id: int | str | None = None
    transform: Transform | None = None  # from the original's frame to this image's
    digest: str | None = None  # of the original's file; see `dataset.identity`
    signature: bytes | None = None  # of the original's pixels; see `curation.duplicates`
    made_from: str | None = None  # for an image that was edited in a converted copy: its first original's digest
    cut_from: bytes | None = None  # and that original's signature, if the image is a tile or flip of it

    @property
    def signatures(self) -> list[bytes]:
        return [signature for signature in (self.signature, self.cut_from) if signature]

    @property
    def photograph(self) -> tuple[str, str]:
        """The same for an image and all of its flips and tiles."""
        return self.root, self.name

    @property
    def version(self) -> Version:
        """As `photograph`, but another file that has taken that name has another."""
        return self.root, self.name, self.digest

    @property
    def mirrored(self) -> bool:
        return self.transform is not None and (self.transform.flip_h or self.transform.flip_v)


class Sample(Struct, frozen=True, gc=False, omit_defaults=True):
    """One image with its boxes: defective (boxes), good (no boxes) or unlabelled."""

    name: str  # unique in its dataset: the image's path below the dataset folder, with forward slashes
    image: StoredPath  # the file that holds the pixels; a Labelme file if `embedded`
    width: int
    height: int
    origin: Origin
    boxes: tuple[Box, ...] = ()  # for a flip or tile, a `DerivedBoxes` that acts like one
    split: str = UNSPLIT
    labelled: bool = True
    group: str | None = None  # images of one group never part between splits
    fold: int | None = None
    coco_id: int | str | None = None  # its id in the COCO file that was read
    transform: Transform | None = None  # still to be applied to the pixels of `image`
    embedded: bool = False
    codec: str = "JPEG"  # Pillow's name for what the file really is
    orientation: int = 1  # EXIF
    deep: bool = False  # more than 8 bits a channel
    extra: dict[str, Any] | None = None  # Labelme's flags and unknown keys
    digest: str | None = None  # of the file `image`, once `dataset.identity.identify` has read it

    @property
    def assisted(self) -> bool:
        """Whether a model made any of its boxes."""
        return any(box.made_by for box in self.boxes)

    @property
    def prelabelled(self) -> bool:
        return any(box.made_by and box.made_by.prelabel for box in self.boxes)

    @property
    def contents(self) -> set[str]:
        """Its digests. Two images that share one show the same photograph, or parts of it.

        Tiles of bare background may be the same file by chance, so for those only the origin counts.
        """
        bare = self.origin.transform is not None and not self.boxes
        return set(filter(None, (None if bare else self.digest, self.origin.digest, self.origin.made_from)))


class Placed(Struct, frozen=True, gc=False, omit_defaults=True):
    """An image as an earlier split or run had it."""

    sample: Sample
    learned: bool = False
    superseded: bool = False  # its file is gone, and a later round has a copy that stands for it
    maybe_learned: bool = False  # it was held out and then vanished, while unknown images went to train


class Source(Struct, frozen=True):
    """How to read one of the user's own datasets again, so that it gives the same labels."""

    path: StoredPath  # a folder, a COCO file or a data.yaml
    options: ReadOptions
    converted: bool = False  # `retrain` has seen that it is a copy of other sources


class Dataset(Struct, frozen=True, omit_defaults=True):
    samples: tuple[Sample, ...]
    classes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    format: str = "coco"  # what it was read from
    sources: tuple[StoredPath, ...] = ()  # the folders that were read
    recipe: dict[str, Any] = {}  # the steps that made it, kept in the manifest
    category_ids: dict[int, str] = {}  # the ids in the COCO or YOLO files that were read
    intensity: Intensity | None = None
    originals: dict[StoredPath, Source] = {}  # by `Origin.root`, then the converted copies that lie between
    history: tuple[Placed, ...] = ()  # what earlier rounds knew and `samples` do not tell, such as images that are gone

    def __repr__(self) -> str:
        return f"Dataset({len(self.samples)} images, {self.box_count} boxes, classes {self.classes}, {self.splits})"

    @property
    def box_count(self) -> int:
        return sum(len(sample.boxes) for sample in self.samples)

    @property
    def splits(self) -> dict[str, int]:
        """Images in each split: train, val and test first."""
        counts = Counter(sample.split for sample in self.samples)
        return {name: counts[name] for name in (*SPLIT_ORDER, *sorted(counts)) if name in counts}

    @property
    def tuning_split(self) -> str:
        """Where weights and thresholds are chosen. A run from a very few labels has no val."""
        return "val" if "val" in self.splits else "train"

    def by_finding(self) -> dict[str, Sample]:
        """Each image under the names that a finding may give it: its own, and those of the files that were read."""
        named = {sample.name: sample for sample in self.samples}
        for sample in self.samples if self.findings else ():
            if sample.origin.format not in ("coco", "cvat", "csv"):  # whose one file holds many images
                for file in filter(None, (sample.origin.annotation, sample.image)):
                    named.setdefault(file.removeprefix(sample.origin.root).replace("\\", "/").lstrip("/"), sample)
        return named

    def subset(self, *splits: str) -> "Dataset":
        samples = tuple(sample for sample in self.samples if sample.split in splits)
        if not samples:
            raise NoduleError(f"No split named {' or '.join(splits)}. The data has: {', '.join(self.splits)}.")
        return replace(self, samples=samples)

    def summary(self) -> dict[str, Any]:
        """What the dataset commands print with `--json`."""
        return {
            "images": len(self.samples),
            "boxes": self.box_count,
            "classes": list(self.classes),
            "splits": self.splits,
            "findings": self.findings,
        }
