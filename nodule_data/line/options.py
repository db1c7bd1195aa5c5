"""How a line is set up."""

import re
from dataclasses import dataclass
from typing import Literal

from nodule_data.dataset.grades import GivenGrades
from nodule_data.inference.inputs import Size
from nodule_data.inference.runtimes import Device
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

Trigger = Literal["passage", "frame", "plc"]


@dataclass(frozen=True, kw_only=True)
class LineOptions:
    """The options of `inspect` and `station`, under the same names."""

    line: StrPath | None = None  # the line file
    # The source
    trigger: Trigger | None = None  # None: `passage` for a video or camera, and `frame` for files
    watch: bool = False
    every: float = 0  # seconds between the frames that are taken
    resolution: str | None = None  # of a numbered camera, as "1920x1080". None: its largest
    limit: int | None = None
    # The grade
    device: Device = "auto"
    conf: float | None = None
    iou: float | None = None
    grades: GivenGrades = None
    # What is stored
    log: StrPath | None = None
    keep: StrPath | None = None
    csv: StrPath | None = None
    annotated: StrPath | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name, value in (("--conf", self.conf), ("--iou", self.iou)):
            if value is not None and not 0 < value <= 1:
                raise NoduleError(f"{name} {value}: give a number above 0 and at most 1.")
        if self.resolution and not re.fullmatch(r"\d+x\d+", self.resolution):
            raise NoduleError(f"--resolution {self.resolution}: give the width and height in pixels, as 1920x1080.")

    @property
    def camera_size(self) -> Size | None:
        if not self.resolution:
            return None
        width, height = self.resolution.split("x")
        return int(width), int(height)
