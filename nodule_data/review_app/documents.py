"""Samples, outcomes, suggestions and findings as the documents that FiftyOne stores.

They are built as plain dictionaries: FiftyOne's own classes check every field of every box, which takes minutes.
"""

import mimetypes
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nodule_data.annotation.polygons import few_points
from nodule_data.annotation.suggestions import suggested_outline
from nodule_data.converters.predictions.segmentations import to_outline
from nodule_data.dataset.model import Sample
from nodule_data.dataset.outlines import Outline
from nodule_data.evaluation.causes import COVERED
from nodule_data.review_app import outlines, schema
from nodule_data.review_app.schema import MODELS, SUGGESTIONS, SURROUNDINGS, TRUTH, WHY, Document, Model
from nodule_data.review_app.words import caption

if TYPE_CHECKING:
    from nodule_data.evaluation.evaluation import Evaluation
    from nodule_data.review_app.content import Content

_CORNERS = ["x0", "y0", "x1", "y1"]
_COUNTS = ("tp", "fp", "fn")
_MARGIN = 1.3  # a patch is this many times as long as its boxes


def bare_document(sample: Sample, file: str) -> Document:
    """An image with its labels and nothing else."""
    ids = schema.truth_ids(sample)
    truth = [schema.detection(id_, box.label, box.xyxy, sample) for id_, box in zip(ids, sample.boxes, strict=True)]
    for detection, box in zip(truth, sample.boxes, strict=True):
        x0, y0, x1, y1 = box.xyxy
        detection["size_px"] = round(((x1 - x0) * (y1 - y0)) ** 0.5, 1)
        if box.crowd:
            detection["iscrowd"] = True
        if box.shapes:
            outlines.paint_mask(detection, outlines.shares_of(detection, box, sample))
    id_ = schema.sample_id(sample.name)
    return {
        "_id": id_,
        "_media_type": "image",
        "_rand": 0.999 + int.from_bytes(id_.binary[:6]) / 2**48 / 1000,  # the range that FiftyOne shuffles by
        "filepath": file,
        "tags": [],
        "metadata": {
            "_cls": "ImageMetadata",
            "mime_type": mimetypes.guess_type("file." + file.rpartition(".")[2])[0] or "image/jpeg",
            "width": sample.width,
            "height": sample.height,
        },
        "name": sample.name,
        "split": sample.split,
        "labels": len(truth) if sample.labelled else None,
        TRUTH: schema.wrap(truth),
    }


def documents(content: "Content", files: Sequence[str]) -> Iterator[tuple[Sample, Document]]:
    outcomes = [_Outcomes(*pair) for pair in zip(MODELS, content.evaluations, strict=False)]
    suspects = defaultdict(list)
    for row in () if content.suspects is None else content.suspects.itertuples():
        suspects[row.image].append(row)
    for sample, file in zip(content.dataset.samples, files, strict=True):
        document = bare_document(sample, file)
        for outcome in outcomes:
            outcome.add_to(document, sample)
        if len(outcomes) > 1:
            _show_sole_finders(document)
        if rows := suspects.get(sample.name):
            document[SUGGESTIONS] = schema.wrap(_suggestions(rows, sample, schema.detections(document, TRUTH)))
        if findings := content.findings.get(sample.name):
            document["findings"] = sorted({finding.code for finding in findings})
            document["finding_notes"] = " ".join(dict.fromkeys(finding.message for finding in findings))
        yield sample, document


def _suggestions(rows: list[Any], sample: Sample, truth: list[Document]) -> list[Document]:
    """Each is drawn as the model would have it; one that proposes a deletion lies on the doubted label."""
    doubted = {box.id: detection for box, detection in zip(sample.boxes, truth, strict=True)}
    suggestions = []
    for row in rows:
        label = row.suggested_label if row.kind == "wrong_class" else row.label
        moved = row.kind == "badly_placed"
        xyxy = (row.sx0, row.sy0, row.sx1, row.sy1) if moved else (row.x0, row.y0, row.x1, row.y1)
        target = doubted.get(row.box_id)
        (id_,) = schema.label_ids(f"{row.kind}/{target and target['_id']}", sample.name, [label], [xyxy])
        suggestion = schema.detection(id_, label, xyxy, sample) | {"kind": row.kind, "suspicion": float(row.suspicion)}
        suggestion[WHY] = caption(row.kind)
        _add_outline(suggestion, suggested_outline(row.suggested_outline, row.kind), sample)
        _surround(suggestion, target, sample)
        if target:
            suggestion["target_id"], target["doubted"] = str(target["_id"]), row.kind
        suggestions.append(suggestion)
    return suggestions


def _add_outline(box: Document, outline: Outline, sample: Sample, in_grid: bool = True) -> None:
    outlines.store_outline(box, tuple(map(few_points, outline)), sample)
    if in_grid:
        outlines.paint_mask(box, outlines.stored_shares(box))


def _surround(box: Document, partner: Document | None, sample: Sample) -> None:
    """Note on `box` a square, as far as the image allows, that holds it and the box that explains it."""
    x, y, width, height = box["bounding_box"]
    left, top, wide, high = (partner or box)["bounding_box"]
    x0, y0, x1, y1 = min(x, left), min(y, top), max(x + width, left + wide), max(y + height, top + high)
    side = _MARGIN * max((x1 - x0) * sample.width, (y1 - y0) * sample.height)
    width, height = min(side / sample.width, 1), min(side / sample.height, 1)
    x, y = min(max((x0 + x1 - width) / 2, 0), 1 - width), min(max((y0 + y1 - height) / 2, 0), 1 - height)
    box[SURROUNDINGS] = [x, y, width, height]


def _show_sole_finders(document: Document) -> None:
    """Where only one run found a defect, its box explains that patch too."""
    found = {str(box["_id"]): box for model in MODELS for box in schema.detections(document, model.field)}
    for label in schema.detections(document, TRUTH):
        finders = [label[f"{model.key}_id"] for model in MODELS if label.get(model.key) == "tp"]
        if len(finders) == 1:
            found[finders[0]]["explains"] = True


def _link_neighbours(prediction: Document, labels: list[Document]) -> None:
    """Name `prediction` on each label of its class that it mostly covers."""
    x, y, width, height = prediction["bounding_box"]
    for label in labels:
        left, top, wide, high = label["bounding_box"]
        across, down = min(x + width, left + wide) - max(x, left), min(y + height, top + high) - max(y, top)
        if label["label"] == prediction["label"] and across > 0 and across * down >= COVERED * wide * high:
            label.setdefault("merged_by", []).append(str(prediction["_id"]))


class _Outcomes:
    """One evaluation, image by image."""

    def __init__(self, model: Model, evaluation: "Evaluation") -> None:
        boxes = evaluation.boxes
        self.model = model
        self.rows = boxes.groupby("image", observed=True).indices  # an image's truths come first, in their order
        self.corners = boxes[_CORNERS].to_numpy(float)
        self.columns = [boxes[name].to_numpy() for name in ("label", "score", "outcome", "cause", "partner", "iou")]
        self.truths, self.segmentations = len(evaluation.matching.truth), evaluation.matching.predicted.segmentation
        self.images = {row.image: row for row in evaluation.images.itertuples()}

    def add_to(self, document: Document, sample: Sample) -> None:
        if (image := self.images.get(sample.name)) is None:
            return
        model, key = self.model, self.model.key
        document.update({f"{key}_{count}": int(getattr(image, count)) for count in _COUNTS})
        if model is MODELS[0]:
            document.update(errors=int(image.fp + image.fn), count_error=int(image.count_error))
            document.update(true_grade=image.true_grade, grade=image.grade)
        rows = self.rows.get(sample.name, np.empty(0, int))
        labels, scores, outcomes, causes, partners, ious = (column[rows].tolist() for column in self.columns)
        boxes = list(schema.detections(document, TRUTH))
        truths = len(boxes)
        corners = self.corners[rows[truths:]].tolist()
        ids = schema.label_ids(key, sample.name, labels[truths:], corners)
        for id_, xyxy, index in zip(ids, corners, range(truths, len(rows)), strict=True):
            detection = schema.detection(id_, labels[index], xyxy, sample)
            detection["confidence"] = scores[index]
            boxes.append(detection)
        by_row = dict(zip(rows.tolist(), boxes, strict=True))
        faint_rows = {row for row, outcome in zip(by_row, outcomes, strict=True) if outcome == "below"}
        for detection, outcome, cause, partner, iou in zip(boxes, outcomes, causes, partners, ious, strict=True):
            if outcome == "below":
                continue
            other = by_row.get(partner)
            detection[key], detection[f"{key}_id"] = outcome, ""  # FiftyOne's mark for no match
            if other and outcome == "tp":
                detection[f"{key}_id"], detection[f"{key}_iou"] = str(other["_id"]), iou
            elif other:
                detection[model.near] = str(other["_id"])
                other["explains"] = True
                if partner in faint_rows and cause != "merged":  # it has no cause of its own to say what it is about
                    other["target_id"] = str(detection["_id"])
                    other.update({} if cause == "below_threshold" else {"kind": cause})
            if cause:
                detection[model.cause] = cause
                detection.setdefault(WHY, caption(cause, (other or {}).get("confidence")))
                _surround(detection, other, sample)
            if other and cause == "merged":
                _link_neighbours(other, boxes[:truths])
        if self.segmentations is not None:
            for detection, segmentation in zip(
                boxes[truths:], self.segmentations[rows[truths:] - self.truths], strict=True
            ):
                _add_outline(detection, to_outline(segmentation), sample, key in detection or "explains" in detection)
        fields: dict[str, list[Document]] = defaultdict(list, {model.field: []})
        for detection in boxes[truths:]:
            faint = model.near_misses if "explains" in detection else model.below
            fields[model.field if key in detection else faint].append(detection)
        document.update({field: schema.wrap(items) for field, items in fields.items()})
        if model is MODELS[0] and any(causes):
            document[WHY] = caption(Counter(filter(None, causes)).most_common(1)[0][0])
