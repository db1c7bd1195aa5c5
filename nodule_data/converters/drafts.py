"""From what an annotation says to a checked sample: the rules that all readers share."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nodule_data.converters.class_names import tidy
from nodule_data.converters.split_lists import SplitLists
from nodule_data.converters.tree import Tree, stem
from nodule_data.converters.unread_fields import NUMBERS_IN_A_BOX, judge_field, numbers_in
from nodule_data.converters.verdicts import doubtful_tags, may_say_defective
from nodule_data.dataset.geometry import MIN_THICKNESS, area, bounds, clip, shape_bounds, thickened
from nodule_data.dataset.headers import CODECS, Header, read_header
from nodule_data.dataset.model import UNSPLIT, XYXY, Box, Origin, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError, Severity
from nodule_data.system.parallel import map_processes

_ROUNDING_PX = 0.05  # a box that overhangs by less is clipped without a word
_FARTHEST_PX = 2**21  # a drawing keeps its points when its box is clipped, and filling it takes memory by its length
LARGEST_SHARE = 1.5  # of the image's size: a box may overhang
DOUBTED = "maybe-defective"


class Reading(Struct, gc=False):
    """The outcome for one image. With an error there is no sample, but `image` still says that it was labelled."""

    sample: Sample | None
    image: str | None
    findings: tuple[Finding, ...]
    annotation: str | None = None  # the file that was used

    @property
    def is_doubted(self) -> bool:
        """Whether the image has no shapes, but something speaks against calling it good."""
        return any(finding.code == DOUBTED for finding in self.findings)


def doubt_message(reason: str) -> str:
    return f"has no shapes, but {reason}: not taken as good. Draw its defects. If it has none, remove that sign."


class Contents(NamedTuple):
    """What a reader returns."""

    readings: list[Reading]
    categories: dict[int, str]  # the classes that the source declares, by its own ids
    findings: list[Finding]
    used: Collection[str] = ()  # files that it used besides the readings' own. Every other file gets a finding
    split_lists: SplitLists | None = None  # None: lists such as `train.txt` are looked for
    presumed_good: Sequence[str] = ()  # with `Reader.missing_is_good`: the images that this rule covers


class Draft:
    """One image's annotation, while a reader fills it in."""

    def __init__(self, tree: Tree, options: ReadOptions, format: str, annotation: str | None) -> None:
        self.tree, self.options, self.format, self.annotation = tree, options, format, annotation
        self.place = ""  # which image, in a file that holds many
        self.image: str | None = None
        self.written = ""  # the image's path as the annotation has it
        self.embedded: Header | None = None
        self.declared: tuple[int, int] | None = None
        self.coco_id: int | str | None = None
        self.split = UNSPLIT
        self.extra: dict[str, Any] | None = None
        self.boxes: list[Box] = []
        self.shape_count = 0
        self.findings: list[Finding] = []
        self.labelled = True  # False: the file lists the image, but says nothing about its defects
        self.is_annotation = True
        self.in_pixels = True  # False: the reader has turned shares of the image's size into pixels
        self.doubts: list[str] = []  # why the image would not be good, if it has no shapes
        self.fields: list[tuple[str, str]] = []  # the unknown ones, as text
        self._unread_shapes: list[str] = []
        self._header: Header | None = None

    def note(self, code: str, severity: Severity, message: str, shapes: int = 0) -> None:
        file = self.tree.name(self.annotation or self.image or "")
        self.findings.append(Finding(code, severity, file, self.place + message, shapes))

    def pass_over(self) -> None:
        """The file is of another kind. It is reported with the other files that were not used."""
        self.is_annotation = False

    def unread(self, name: str, text: str) -> None:
        """Tell of a field that the reader does not know, and of its content as text."""
        self.fields.append((name, text))
        if judged := judge_field(name, text):
            self.findings.append(Finding("unread-field", judged[0], self.tree.name(self.annotation or ""), judged[1]))
            if len(numbers_in(text)) >= NUMBERS_IN_A_BOX:
                self._unread_shapes.append(name)

    def add_tags(self, kind: str, tags: Iterable[str]) -> None:
        """Tell of words that are set on the whole image. `kind` is what the format calls one."""
        self.doubts += (f"has the {kind} {tag!r:.60}" for tag in doubtful_tags(tags))

    def ordered(self, xyxy: XYXY) -> XYXY:
        """A box whose format gives the top left corner first."""
        x0, y0, x1, y1 = xyxy
        if x0 <= x1 and y0 <= y1:
            return xyxy
        message = f"a box from ({x0:g}, {y0:g}) to ({x1:g}, {y1:g}) runs backwards: its corners are swapped."
        self.note("swapped", "warning", message)
        return bounds(((x0, y0), (x1, y1)))

    def add_shape(self, index: int, decode: Callable[..., Box], *arguments: Any) -> None:
        """Decode one shape. A bad one is an error, and the rest are still checked."""
        self.shape_count += 1
        try:
            self.boxes.append(decode(*arguments))
        except ValueError as error:
            self.note("bad-shape", "error", f"shape {index + 1}: {error}. Fix it, or draw it again.")

    @property
    def header(self) -> Header:
        if self._header is None:
            if self.embedded:
                self._header = self.embedded
            elif self.declared and not self.options.need_images:
                self._header = Header(*self.declared, "", 1, False)
            elif self.image:
                self._header = read_header(self.image)
            else:
                raise FileNotFoundError
        return self._header

    def read(self, fill: Callable[["Draft"], None]) -> Reading:
        """Run a reader's `fill`, check the result, and turn whatever went wrong into findings."""
        sample = None
        try:
            fill(self)
            if self.is_annotation:
                sample = self._sample()
        except FileNotFoundError:
            wanted = self.written or f"{stem(self.annotation or '')}.*"
            rename = "give it its old name again" if self.place else "give this file the same new name"
            message = (
                f"its image {wanted} is not in the dataset. If you renamed the image, {rename}. "
                "If not, add it, or give the folder that holds both."
            )
            self.note("missing-image", "error", message)
        except NoduleError as error:
            file, _, message = str(error).partition(": ")
            self.findings.append(Finding("unreadable-image", "error", self.tree.name(file), message))
        except (OSError, ValueError, OverflowError, RecursionError) as error:
            self.note("bad-annotation", "error", f"{getattr(error, 'strerror', None) or error}.")
        errors = [finding for finding in self.findings if finding.severity == "error"]
        if not errors:
            return Reading(sample, self.image, tuple(self.findings), self.annotation if self.is_annotation else None)
        if self.image is None and self.annotation:
            self.image = next(iter(self.tree.near(self.annotation, stem(self.annotation))), None)
        return Reading(None, self.image, (replace(errors[0], shapes=self.shape_count), *errors[1:]), self.annotation)

    def _sample(self) -> Sample | None:
        width, height, codec, orientation, deep, pages = self.header
        name = self._name(codec)
        if self.declared and self.declared != (width, height):
            turned = self.declared == (height, width)
            message = (
                f"declares {self.declared[0]}x{self.declared[1]}, but {name} is {width}x{height}. "
                f"Was it {'rotated' if turned else 'resized'} after labelling? Put back the image that was labelled."
            )
            self.note("size-mismatch", "error", message)
            return None
        if self._unread_shapes and not self.shape_count:
            raise ValueError(
                f"it has no shapes, but its unknown field {self._unread_shapes[0]!r:.60} may hold some. "
                "Export it in a known format, or remove that field"
            )
        if pages > 1:
            self.note("multi-page", "warning", f"{name} has {pages} pages: only the first is used.")
        boxes = tuple(self._checked(width, height))
        if not boxes and (reason := self._doubt()):
            self.labelled = False
            self.note(DOUBTED, "warning", doubt_message(reason))
        return Sample(
            name,
            self.image or (self.annotation if self.embedded else None) or os.path.join(self.tree.root, name),
            width,
            height,
            Origin(self.tree.root, name, self.format, self.annotation, self.coco_id),
            boxes,
            self.split,
            self.labelled,
            coco_id=self.coco_id,
            embedded=self.embedded is not None,
            codec=codec,
            orientation=orientation,
            deep=deep,
            extra=self.extra,
        )

    def _doubt(self) -> str | None:
        if self.boxes:
            return "had one that was dropped"
        said = [f"its {name!r:.60} is {text:.60}" for name, text in self.fields if may_say_defective(name, text)]
        return next(iter(self.doubts + said), None)

    def _name(self, codec: str) -> str:
        if self.image and self.tree.holds(self.image):
            return self.tree.name(self.image)
        if self.place:
            return self.written.replace("\\", "/")
        own = os.path.splitext(self.tree.name(self.annotation or ""))[0]
        return own + (os.path.splitext(self.image)[1] if self.image else CODECS.get(codec, (".jpg",))[0])

    def _checked(self, width: int, height: int) -> Iterable[Box]:
        for box in self.boxes:
            x0, y0, x1, y1 = box.xyxy
            too_far = box.shapes and any(max(map(abs, shape_bounds(shape))) > _FARTHEST_PX for shape in box.shapes)
            if x1 <= LARGEST_SHARE and self.in_pixels and _is_in_shares(box):
                # Beside real pixels, it may as well be a slip of the mouse in the image's corner.
                severity: Severity = "error" if all(map(_is_in_shares, self.boxes)) else "warning"
                message = "its numbers look like shares of the image's size, not pixels. Multiply them by that size."
                self.note("shares", severity, f"shape {box.id + 1} ({box.label}): {message}")
            if 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height and not too_far:
                yield box
                continue
            which = f"shape {box.id + 1} ({box.label})"
            if (x0 == x1 or y0 == y1) and max(x1 - x0, y1 - y0) > MIN_THICKNESS:
                self.note("thin", "warning", f"{which} is a line with no area: made {MIN_THICKNESS:g} px thick.")
                x0, y0, x1, y1 = thickened(box.xyxy)
                box = replace(box, xyxy=(x0, y0, x1, y1))
            inside = clip(box.xyxy, float(width), float(height))
            if x0 == x1 or y0 == y1:
                self.note(
                    "degenerate", "warning", f"{which} has no area: dropped as a stray click.", len(box.shapes) or 1
                )
            elif not area(inside) or too_far:
                where = f"({x0:g}, {y0:g}) to ({x1:g}, {y1:g})"
                self.note(
                    "outside", "error", f"{which} at {where} is outside the {width}x{height} image. Move or delete it."
                )
            else:
                if math.dist(box.xyxy, inside) > _ROUNDING_PX:
                    self.note("clipped", "warning", f"{which} reaches past the image's edge: clipped.")
                yield replace(box, xyxy=inside)


def _is_in_shares(box: Box) -> bool:
    return max(map(abs, box.xyxy)) <= LARGEST_SHARE and area(box.xyxy) > 0 and any(value % 1 for value in box.xyxy)


def _read_file(tree: Tree, options: ReadOptions, format: str, fill: Callable[[Draft], None], path: str) -> Reading:
    return Draft(tree, options, format, path).read(fill)


def read_each(tree: Tree, options: ReadOptions, format: str, kind: str, fill: Callable[[Draft], None]) -> Contents:
    """For a format with one file an image and nothing else: every file with the extension `kind`."""
    job = partial(_read_file, tree, options, format, fill)
    return Contents(map_processes(job, tree.annotations(kind), "Reading"), {}, [])


def finite(values: Iterable[Any]) -> list[float]:
    """Coordinates as numbers. The error shows the one that is not."""
    numbers = []
    for value in values:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError("a coordinate is missing" if value is None else f"{value!r:.40} is not a finite number")
        numbers.append(number)
    return numbers


def label_of(value: Any) -> str:
    if not isinstance(value, (str, int, float)):
        raise ValueError("it has no label")
    return _label(str(value))


@lru_cache(maxsize=4096)  # two million boxes share a few names
def _label(text: str) -> str:
    if not tidy(text):
        raise ValueError("it has no label")
    return text


def declared_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None if the annotation gives no usable size."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None
