"""Everything about a model but its weights. A run and an exported file each carry one."""

from typing import Annotated, Any

from msgspec import Meta, field

from nodule_data.dataset.grades import Grades
from nodule_data.dataset.model import Intensity
from nodule_data.inference.picture_reference import PictureReference
from nodule_data.system.records import Record

Share = Annotated[float, Meta(gt=0, le=1)]


class ModelCard(Record, tag="card"):
    """With no `scale`, an image's long side is scaled to `size`. With one, it is scaled by that and cut into tiles."""

    classes: Annotated[tuple[str, ...], Meta(min_length=1)]
    size: Annotated[int, Meta(ge=8, le=8192)]  # the longest side that the network is given
    stride: Annotated[int, Meta(ge=1, le=256)] = 32  # inputs are padded to a multiple of this
    scale: Annotated[float, Meta(gt=0, le=16)] | None = None
    overlap: Annotated[int, Meta(ge=0)] = 0  # between tiles, in input pixels
    intensity: Intensity | None = None
    iou: Share = 0.5  # for NMS
    agnostic: bool = False  # boxes of different classes suppress each other
    vote: Share | None = None  # a box becomes the weighted mean of the candidates that overlap it this much
    outlines: bool = False  # the network also gives foreground maps
    box_classes: tuple[str, ...] = ()  # no label taught their maps, so these classes get no outline
    conf: Share = 0.25
    class_conf: dict[str, Share] = field(default_factory=dict)  # in place of `conf` for these classes
    grades: Grades = field(default_factory=Grades)
    about: dict[str, Any] = field(default_factory=dict)  # for people: its name, scores and origin
    learned: bytes = b""  # in an exported file: marks of the images that it learned from (see `runs.marks`)
    picture_check: PictureReference | None = None  # without one, only the checks that need no training pictures

    def scale_of(self, width: int, height: int) -> float:
        return self.scale or self.size / max(width, height)

    def scaled_size(self, width: int, height: int) -> tuple[int, int]:
        scale = self.scale_of(width, height)
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def thresholds(self, conf: float | None = None) -> list[float]:
        """The least score that counts, for each class. `conf` replaces them all."""
        return [self.class_conf.get(name, self.conf) if conf is None else conf for name in self.classes]
