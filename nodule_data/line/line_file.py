"""The line file: one TOML file that says what the cameras see, what the customer accepts, and who is told."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import shapely
from msgspec import Meta, Struct
from msgspec.structs import replace

from nodule_data.line.options import Trigger
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.text import read_bytes, to_text

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Point = tuple[float, float]
Polygon = Annotated[tuple[Point, ...], Meta(min_length=3)]

LEAST_AREA = 64  # pixels. No defect can be found in less, so every plate would pass
OUTPUT_KINDS = ("modbus", "opcua", "mqtt", "webhook", "jsonl")


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is refused: a rule that is silently left out would pass bad plates."""


class CameraSetup(_Table, frozen=True):
    """Points are in the pixels of the camera's pictures."""

    name: str = ""
    source: str | int | None = None
    files: str | None = None  # a pattern that the paths of its files match. Default: its name
    belt: str | None = None  # a picture of the empty belt
    resolution: tuple[int, int] | None = None  # of the pictures that the points were set on
    mm_per_pixel: Positive | None = None
    corners: tuple[Point, Point, Point, Point] | None = None  # top left, top right, bottom right, bottom left
    plate_mm: tuple[Positive, Positive] | None = None  # width and height
    region: Polygon | None = None
    ignore: tuple[Polygon, ...] = ()

    def __post_init__(self) -> None:
        _check_pattern(self.files)
        if (self.corners is None) != (self.plate_mm is None) or (self.corners and self.mm_per_pixel):
            raise ValueError("give either `mm_per_pixel`, or both `corners` and `plate_mm`")
        for points in filter(None, (self.corners, self.region, *self.ignore)):
            if not shapely.Polygon(points).is_valid:
                raise ValueError(f"the polygon that starts at {list(points[0])} crosses itself or has no area")
        for points in filter(None, (self.corners, self.region)):
            if shapely.Polygon(points).area < LEAST_AREA:
                raise ValueError(f"the polygon that starts at {list(points[0])} is tiny. Give its points in pixels")
        if self.corners:
            plate = shapely.Polygon(self.corners)
            # A picture's y axis points down, so what is clockwise in it is anticlockwise to shapely.
            if plate.convex_hull.area > plate.area * (1 + 1e-9) or not plate.exterior.is_ccw:
                raise ValueError("`corners` must be in clockwise order: top left, top right, bottom right, bottom left")

    @property
    def has_scale(self) -> bool:
        return bool(self.mm_per_pixel or self.corners)


class PlateSetup(_Table, frozen=True):
    id: str | None = None  # a pattern for file names. Its first group, or else all that it matches, is the id
    faces: Annotated[int, Meta(ge=1)] | None = None  # default: one for each camera
    wait_s: Positive = 5  # for the other faces, after the first

    def __post_init__(self) -> None:
        _check_pattern(self.id)

    def id_of(self, path: str) -> str | None:
        found = re.search(self.id, os.path.basename(path)) if self.id else None
        return (found[min(found.re.groups, 1)] or None) if found else None


class Rule(_Table, frozen=True):
    """`label` and `size_mm` choose defects. They break the rule if they exceed `count` or `area_percent`."""

    grade: Literal["Neutral", "Poor"]
    name: str | None = None
    label: str | None = None
    size_mm: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    count: Annotated[int, Meta(ge=0)] | None = None
    area_percent: Annotated[float, Meta(ge=0, lt=100)] | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.area_percent is not None:
            raise ValueError("give `count` and `area_percent` in separate rules")


class OutputSetup(_Table, frozen=True):
    modbus: str | None = None
    opcua: str | None = None
    mqtt: str | None = None
    webhook: str | None = None
    jsonl: str | None = None
    topic: str = "nodule-data/plates"
    user: str | None = None
    password_env: str | None = None  # the name of the environment variable that holds the password
    ca: str | None = None
    certificate: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, kind)) for kind in OUTPUT_KINDS) != 1:
            raise ValueError(f"an output has exactly one of: {', '.join(OUTPUT_KINDS)}")
        if not self.jsonl and "@" in self.address.partition("?")[0]:
            raise ValueError("an address may not hold a password. Use `user` and `password_env`")
        if bool(self.certificate) != bool(self.key):
            raise ValueError("give `certificate` and `key` together")

    @property
    def kind(self) -> str:
        return next(kind for kind in OUTPUT_KINDS if getattr(self, kind))

    @property
    def address(self) -> str:
        return getattr(self, self.kind)


class LineFile(_Table, frozen=True):
    name: str = ""  # tells its rows from those of other lines in the log. Default: the file's stem
    model: str | None = None
    source: str | int | None = None
    watch: bool = False
    trigger: Trigger | None = None
    log: str | None = None
    hold_s: Positive = 5  # how long the PLC can read a result
    camera: tuple[CameraSetup, ...] = ()
    plate: PlateSetup = msgspec.field(default_factory=PlateSetup)
    rule: tuple[Rule, ...] = ()
    output: tuple[OutputSetup, ...] = ()

    def __post_init__(self) -> None:
        names = [camera.name for camera in self.camera]
        if len(names) > 1 and (len(set(names)) < len(names) or not all(names)):
            raise ValueError("give each [[camera]] a `name` of its own")
        if len({camera.source is None for camera in self.camera}) > 1:
            raise ValueError("give every [[camera]] a `source`, or none")
        if any(rule.size_mm is not None for rule in self.rule) and not all(c.has_scale for c in self.cameras):
            raise ValueError("a rule in mm needs `mm_per_pixel`, or `corners` and `plate_mm`, in each [[camera]]")

    @property
    def cameras(self) -> tuple[CameraSetup, ...]:
        return self.camera or (CameraSetup(),)

    @property
    def faces(self) -> int:
        return self.plate.faces or len(self.cameras)

    def camera_of(self, path: str, name: str | None = None) -> CameraSetup | None:
        """The camera of that name, or else the only one that a file can be from."""
        if len(self.cameras) == 1:
            return self.cameras[0]
        if name is not None:
            return next((camera for camera in self.cameras if camera.name == name), None)
        tail = "/".join(Path(path).parts[-2:])
        found = [camera for camera in self.cameras if re.search(camera.files or re.escape(camera.name), tail)]
        return found[0] if len(found) == 1 else None


def read_line_file(path: StrPath | None) -> LineFile:
    """Paths in it are relative to its folder. No file: a line with no settings."""
    if path is None:
        return LineFile()
    try:
        text = to_text(read_bytes(path), "utf-8")
    except OSError as error:
        raise NoduleError(f"{path}: the line file cannot be read ({error.strerror}).") from error
    except ValueError as error:
        raise NoduleError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
    setup, folder = parse_line_file(text, path), Path(path).parent
    return replace(
        _anchored(setup, folder, "model", "source", "log"),
        name=setup.name or Path(path).stem,
        camera=tuple(_anchored(camera, folder, "source", "belt") for camera in setup.camera),
        output=tuple(_anchored(output, folder, "jsonl", "ca", "certificate", "key") for output in setup.output),
    )


def parse_line_file(text: str, path: StrPath) -> LineFile:
    try:
        return msgspec.convert(tomllib.loads(text), LineFile)
    except tomllib.TOMLDecodeError as error:
        raise NoduleError(f"{path}: is not valid TOML: {error}. Put text with a \\ in 'single quotes'.") from error
    except msgspec.ValidationError as error:
        raise NoduleError(f"{path}: {error}.") from error


def _anchored(table: Any, folder: Path, *keys: str) -> Any:
    paths = {key: value for key in keys if isinstance(value := getattr(table, key), str)}
    local = {key: value for key, value in paths.items() if "://" not in value and not value.isdecimal()}
    return replace(table, **{key: str(folder / value) for key, value in local.items()})


def _check_pattern(pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error
