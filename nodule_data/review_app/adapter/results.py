"""Our outcomes, registered as FiftyOne evaluations, so that its patches and its panel work on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from fiftyone.utils.eval.coco import COCODetectionResults, COCOEvaluation, COCOEvaluationConfig

from nodule_data.review_app.adapter.layout import declare_fields
from nodule_data.review_app.adapter.stages import without_faint
from nodule_data.review_app.schema import MODELS, TRUTH, Model, detections
from nodule_data.review_app.setup import Plan

Match = tuple[str | None, str | None, float | None, float | None, str | None, str | None]


def register(dataset: Any, plan: Plan) -> None:
    for key in dataset.list_evaluations():
        if key in (model.key for model in MODELS):
            # Not `delete_evaluation`, which would also strip the outcomes that were just loaded.
            COCOEvaluation.delete_run(dataset, key, cleanup=False)
    for model in MODELS[len(plan.scores) :]:
        unused = [model.field, *(f"{model.key}_{count}" for count in ("tp", "fp", "fn"))]
        if unused := [field for field in unused if dataset.has_sample_field(field)]:
            dataset.delete_sample_fields(unused)
    declare_fields(dataset, MODELS[: len(plan.scores)])
    for model, scores in zip(MODELS, plan.scores, strict=False):
        config = COCOEvaluationConfig(model.field, TRUTH, iou=scores.iou, classwise=True)
        method = config.build()
        scored = without_faint(dataset.exists(f"{model.key}_tp"))
        method.register_run(scored, model.key)
        results = COCODetectionResults(
            scored,
            config,
            model.key,
            list(_matches(dataset, model)),
            precision=scores.precision,
            recall=np.linspace(0, 1, len(scores.precision[0][0])),
            iou_threshs=np.linspace(0.5, 0.95, len(scores.precision)),
            classes=scores.classes,
            recall_sweep=scores.recall,
            custom_metrics={
                label: {"key": label, "label": label, "value": value, "lower_is_better": False}
                for label, value in scores.figures.items()
            },
            backend=method,
        )
        method.save_run_results(scored, model.key, results, cache=False)


def _matches(dataset: Any, model: Model) -> Iterator[Match]:
    """Rows of (true class, predicted class, IoU, score, true id, predicted id)."""
    key = model.key
    kept = ("_id", "label", "confidence", key, f"{key}_id", f"{key}_iou")
    projection = [f"{field}.detections.{name}" for field in (TRUTH, model.field) for name in kept]
    for document in dataset._sample_collection.find({f"{key}_tp": {"$exists": True}}, projection):
        for box in detections(document, TRUTH):
            if box.get(key) == "fn":
                yield box["label"], None, None, None, str(box["_id"]), None
        for box in detections(document, model.field):
            label, id_ = box["label"], str(box["_id"])
            if box.get(key) == "tp":
                yield label, label, box[f"{key}_iou"], box["confidence"], box[f"{key}_id"], id_
            elif box.get(key) == "fp":
                yield None, label, None, box["confidence"], None, id_
