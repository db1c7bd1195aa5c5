"""Signs of misread labels that show only over a whole source."""

from collections.abc import Iterator, Sequence

from nodule_data.converters.tree import Tree
from nodule_data.dataset.model import Box, Sample
from nodule_data.system.findings import Finding, NoduleError

_ROUNDING_PX = 1


def check_corners(tree: Tree, samples: Sequence[Sample], findings: Sequence[Finding]) -> None:
    """A second corner that lies before the first was dragged backwards, or is a width and a height.

    Sizes, added to the first corner, always fit into the image. Corners do so only towards its top left.
    """
    swapped = [finding for finding in findings if finding.code == "swapped"]
    if swapped and all(_fits_as_size(box, sample) for sample in samples for box in sample.boxes):
        raise NoduleError(
            f"{tree.only or tree.root}: xmax and ymax may hold the width and height of each box, not its second "
            "corner. Write the top left corner as xmin and ymin, and the bottom right one as xmax and ymax.",
            swapped,
        )


def _fits_as_size(box: Box, sample: Sample) -> bool:
    x0, y0, x1, y1 = box.xyxy
    return x0 + x1 <= sample.width + _ROUNDING_PX and y0 + y1 <= sample.height + _ROUNDING_PX


def scored_labels(tree: Tree, samples: Sequence[Sample]) -> Iterator[Finding]:
    """People give no scores, so scored shapes may be a model's guesses that nobody has checked."""
    scored = [
        (score, sample)
        for sample in samples
        for box in sample.boxes
        if (box.shapes or box.score is not None) and (score := _score(box)) < 1 and not box.made_by
    ]
    if scored:
        lowest, sample = min(scored, key=lambda pair: pair[0])
        message = (
            f"{len(scored):,} shapes have a model's score, as low as {lowest:g} here. "
            "All are read as true defects. If nobody has checked them, do that first."
        )
        yield Finding("scored", "warning", tree.name(sample.origin.annotation or sample.image), message)


def _score(box: Box) -> float:
    """X-AnyLabeling's stays among the keys of its shape."""
    score = box.score if box.score is not None else (box.shapes[0].extra or {}).get("score")
    return score if isinstance(score, int | float) else 1
