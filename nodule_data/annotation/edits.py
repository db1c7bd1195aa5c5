"""What was sent for review and what came back, in the same terms for Labelme and for the App."""

from msgspec import Struct

from nodule_data.dataset.model import Box, Dataset, Sample
from nodule_data.system.findings import Finding

NEW = -1  # the id of a box that was not sent


class ImageEdits(Struct, frozen=True, omit_defaults=True):
    """One image, in its own frame even if it is a flipped or tiled copy.

    `boxes` is all that the image should hold now. A box has the id of the one in `sent` that it stands for, or
    `NEW`; a box of `sent` that none stands for was deleted. One with a new `xyxy` and the same `shapes`, or none,
    has its drawing stretched to fit.
    """

    sent: Sample
    boxes: tuple[Box, ...]
    hard: bool = False  # the labels are right, and the model should see the image more often
    good: bool = False  # an unlabelled image was found free of defects


class Edits(Struct, frozen=True):
    """`batch` names the sending. While it stays the same, what an earlier `apply` merged is not merged again."""

    batch: str
    dataset: Dataset  # what the images were taken from; its samples are not needed
    images: tuple[ImageEdits, ...]
    findings: tuple[Finding, ...] = ()
    # By image: its sent boxes, with the fixes that another copy of this batch has put in the source.
    applied_elsewhere: dict[str, tuple[Box, ...]] = {}
