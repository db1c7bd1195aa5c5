"""What the App's process is asked to set up, in terms that need no FiftyOne."""

from msgspec import Struct


class View(Struct, frozen=True):
    """A saved view: a patch for each box of `field` that fits `where`, or the images that are `having` a value."""

    name: str
    description: str
    count: int
    colour: str
    field: str | None = None
    where: dict[str, str] = {}
    sort: str | None = None  # falling
    beside: tuple[str, ...] = ()  # the fields of the box that explains each patch, drawn with it
    having: str | None = None


class Scores(Struct, frozen=True):
    """One evaluation, for FiftyOne's Model Evaluation panel."""

    iou: float
    thresholds: dict[str, float]  # by class
    figures: dict[str, float | None]
    precision: list[list[list[float]]]  # by IoU threshold, class and recall, as COCO has it
    recall: list[list[float]]  # by IoU threshold and class
    classes: list[str]


class Plan(Struct, frozen=True):
    classes: list[str]
    views: list[View]
    scores: list[Scores]
    crowded: bool  # so many boxes that their captions would hide the image
