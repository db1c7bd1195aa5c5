"""What a model proposes for an image, and which images are most worth a reviewer's time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct

from nodule_data.annotation.overlaps import SAME_DEFECT, nested, overlaps, two_scratches
from nodule_data.annotation.polygons import as_label, editable_polygon
from nodule_data.converters.predictions.frame import SEGMENTATION
from nodule_data.converters.predictions.segmentations import to_outline
from nodule_data.dataset.geometry import same_box
from nodule_data.dataset.model import XYXY, Box, Point, Sample
from nodule_data.dataset.outlines import Outline

if TYPE_CHECKING:
    import pandas as pd

MARK = "? "  # starts the label of every suggestion in Labelme


class Suggestion(Struct, frozen=True, omit_defaults=True):
    """`kind` is that of the suspects table. `doubted` is the label that it would replace or delete."""

    kind: str
    label: str
    xyxy: XYXY
    weight: float  # how likely it is to be right
    doubted: Box | None = None
    polygon: tuple[Point, ...] = ()

    @property
    def box(self) -> Box:
        """The label that it proposes."""
        return as_label(self.label, self.xyxy, self.polygon)

    @property
    def shown_as(self) -> str:
        verb = {"missing": "", "badly_placed": "move ", "wrong_class": "rename to ", "spurious": "delete "}[self.kind]
        return f"{MARK}{verb}{self.label}"

    @property
    def is_round_label(self) -> bool:
        """It has no place of its own, and is drawn round the label that it doubts."""
        return self.kind in ("spurious", "wrong_class")


class Proposals(NamedTuple):
    suggestions: dict[str, list[Suggestion]]  # by image
    urgency: dict[str, float]  # the highest is looked at first

    def worst_first(self, samples: Iterable[Sample]) -> list[Sample]:
        """Those of the images that are worth a look."""
        wanted = (sample for sample in samples if sample.name in self.urgency)
        return sorted(wanted, key=lambda sample: -self.urgency[sample.name])


def _edges(values: Iterable[float]) -> XYXY:
    x0, y0, x1, y1 = (round(float(value), 2) for value in values)
    return x0, y0, x1, y1


def suggested_outline(cell: list[list[float]] | None, kind: str) -> Outline:
    """From a row of the suspects table. A suggestion that is drawn round a label has none."""
    return to_outline(cell) if kind in ("missing", "badly_placed") else ()


def from_suspects(suspects: "pd.DataFrame") -> Proposals:
    suggestions: dict[str, list[Suggestion]] = defaultdict(list)
    for row in suspects.to_dict("records"):
        kind, own = row["kind"], (row["x0"], row["y0"], row["x1"], row["y1"])
        xyxy = own if kind in ("spurious", "wrong_class") else (row["sx0"], row["sy0"], row["sx1"], row["sy1"])
        label = row["label"] if kind in ("spurious", "badly_placed") else row["suggested_label"]
        doubted = None if kind == "missing" else Box(row["label"], own, row["box_id"])
        polygon = editable_polygon(suggested_outline(row["suggested_outline"], kind))
        suggestion = Suggestion(kind, label, _edges(xyxy), round(row["suspicion"], 3), doubted, polygon)
        suggestions[row["image"]].append(suggestion)
    kept = {name: _one_a_defect(found) for name, found in suggestions.items()}
    return Proposals(kept, {name: sum(s.weight for s in found) for name, found in kept.items()})


def _one_a_defect(suggestions: list[Suggestion]) -> list[Suggestion]:
    """Of new boxes that lie inside one another, the first: NMS lets those pass, and 'accept all' would take both."""
    labels = np.array([suggestion.label for suggestion in suggestions])
    new = np.array([suggestion.kind == "missing" for suggestion in suggestions])
    boxes = [suggestion.box for suggestion in suggestions]
    rivals = nested(boxes, boxes) & ~two_scratches(boxes, boxes) & new & (labels == labels[:, None])
    keep = np.ones(len(suggestions), bool)
    for i in np.flatnonzero(new):
        keep[i] = not (rivals[i, :i] & keep[:i]).any()
    return list(compress(suggestions, keep))


def still_open(suggestions: list[Suggestion], then: Sample, now: Sample) -> list[Suggestion]:
    """Without those that the labels have come to meet since the suggestions were made."""
    if not suggestions or then.boxes == now.boxes:
        return suggestions
    boxes = [suggestion.box for suggestion in suggestions]
    before, after = (
        ((overlaps(boxes, labels) > SAME_DEFECT) & ~two_scratches(boxes, labels)).sum(1)
        for labels in (then.boxes, now.boxes)
    )
    return [
        suggestion
        for suggestion, drawn in zip(suggestions, after > before, strict=True)
        if (any(same_box(suggestion.doubted, box) for box in now.boxes) if suggestion.doubted else not drawn)
    ]


def from_predictions(predictions: "pd.DataFrame", thresholds: Mapping[str, float]) -> Proposals:
    """Pre-labels. An image is as informative as the model is unsure: the entropy of its boxes, added up."""
    score, threshold = predictions.score.to_numpy(), predictions.label.astype(str).map(thresholds).to_numpy(float)
    # Scores are not probabilities, so the odds are taken against those of the class's own threshold.
    odds = (score / (1 - score + 1e-9)) / (threshold / (1 - threshold + 1e-9))
    chance = (odds / (1 + odds)).clip(1e-9, 1 - 1e-9)
    entropy = -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)
    urgency: Counter[str] = Counter()
    suggestions: dict[str, list[Suggestion]] = defaultdict(list)
    near = score >= threshold / 2  # every image has a haze of fainter boxes
    for name, bits in zip(predictions.image[near], entropy[near], strict=True):
        urgency[name] += bits
    for row in predictions[score >= threshold].to_dict("records"):
        xyxy = _edges(row[corner] for corner in ("x0", "y0", "x1", "y1"))
        polygon = editable_polygon(to_outline(row.get(SEGMENTATION)))
        suggestions[row["image"]].append(
            Suggestion("missing", row["label"], xyxy, round(row["score"], 3), None, polygon)
        )
    return Proposals(dict(suggestions), dict(urgency))
