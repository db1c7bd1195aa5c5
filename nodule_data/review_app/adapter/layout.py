"""The dataset's fields, and how the App lays them out: sidebar, colours and legend."""

from typing import Any

import fiftyone as fo

from nodule_data.review_app.adapter.patches import drop_patches
from nodule_data.review_app.schema import (
    ACCEPT,
    ADD,
    APPLIED,
    DELETE,
    HARD,
    MODELS,
    NEIGHBOURS,
    REJECT,
    RENAME,
    SUGGESTIONS,
    SURROUNDINGS,
    TRUTH,
    WHY,
    Model,
)
from nodule_data.review_app.setup import Plan
from nodule_data.review_app.words import APPLIED_COLOUR, JUDGED_COLOUR, PALETTE, ROLES

_CROWDED, _THRESHOLDS = "nodule_data_crowded", "nodule_data_thresholds"  # in `dataset.info`
_NEAR_MISSES = [model.near_misses for model in MODELS]
_FAINT = (*_NEAR_MISSES, *(model.below for model in MODELS))
_BACKGROUND = "#1a1a1a"  # the App's own
_IMAGE_FIELDS = {
    "name": fo.StringField,
    "split": fo.StringField,
    "labels": fo.IntField,
    "finding_notes": fo.StringField,
    WHY: fo.StringField,
    "revision": fo.StringField,
}
_ERROR_FIELDS = {
    "errors": fo.IntField,
    "count_error": fo.IntField,
    "true_grade": fo.StringField,
    "grade": fo.StringField,
}


def open_dataset(name: str, reset: bool) -> Any:
    if fo.dataset_exists(name):
        if not reset:
            return fo.load_dataset(name)
        drop_patches(fo.load_dataset(name))
    dataset = fo.Dataset(name, persistent=True, overwrite=reset)
    dataset.media_type = "image"
    return dataset


def _boxes(field: str, attributes: dict[str, Any]) -> dict[str, Any]:
    nested = {f"{field}.detections.{name}": kind() for name, kind in attributes.items()}
    return {field: fo.EmbeddedDocumentField(fo.Detections), **nested}


def _outcome(model: Model) -> dict[str, Any]:
    texts = dict.fromkeys((model.key, model.cause, f"{model.key}_id", model.near, WHY), fo.StringField)
    return {**texts, f"{model.key}_iou": fo.FloatField, "explains": fo.BooleanField}


def declare_fields(dataset: Any, models: tuple[Model, ...]) -> None:
    """Declare the fields of these models, and the others that the documents have."""
    truth = {"size_px": fo.FloatField, "iscrowd": fo.BooleanField, "doubted": fo.StringField}
    fields = _boxes(TRUTH, truth) | {"findings": fo.ListField(fo.StringField())}
    if models:
        fields |= _boxes(NEIGHBOURS, {}) | {SURROUNDINGS: fo.EmbeddedDocumentField(fo.Detection)}
    fields |= {name: kind() for name, kind in (_IMAGE_FIELDS | (_ERROR_FIELDS if models else {})).items()}
    for model in models:
        fields |= _boxes(TRUTH, _outcome(model)) | _boxes(model.field, _outcome(model))
        fields |= {f"{model.key}_{count}": fo.IntField() for count in ("tp", "fp", "fn")}
    optional = {field: {"explains": fo.BooleanField} for field in _FAINT}
    optional[SUGGESTIONS] = {"kind": fo.StringField, "suspicion": fo.FloatField, "target_id": fo.StringField}
    for field, attributes in optional.items():
        if dataset._sample_collection.find_one({field: {"$exists": True}}, ["_id"]):
            fields |= _boxes(field, attributes)
    # In two writes, parents first: `add_sample_field` makes one for each field.
    dataset._merge_sample_field_schema({path: field for path, field in fields.items() if "." not in path})
    dataset._merge_sample_field_schema({path: field for path, field in fields.items() if "." in path})


def arrange(dataset: Any, plan: Plan) -> None:
    fields = dataset.get_field_schema()

    def group(name: str, paths: list[str], expanded: bool = True) -> Any:
        paths = [path for path in paths if path.partition(".")[0] in fields or path == "_label_tags"]
        return fo.SidebarGroupDocument(name=name, paths=paths, expanded=expanded)

    counts = [f"{model.key}_{count}" for model in MODELS for count in ("fn", "fp", "tp")]
    metadata = [f"metadata.{name}" for name in ("width", "height", "mime_type", "size_bytes", "num_channels")]
    boxes = [TRUTH, *(model.field for model in MODELS), SUGGESTIONS]
    groups = [
        group("tags", ["tags", "_label_tags"]),
        group("labels", [*boxes, *_FAINT, NEIGHBOURS]),
        group("image", ["name", "split", "labels", "findings", "finding_notes"]),
        group("errors", [WHY, *_ERROR_FIELDS, *counts]),
        group(
            "metadata", ["id", "filepath", *metadata, "revision", SURROUNDINGS, "created_at", "last_modified_at"], False
        ),
    ]
    config = dataset.app_config
    config.sidebar_groups = [group for group in groups if group.paths]
    shown = [path for path in (*boxes, *_NEAR_MISSES, NEIGHBOURS, WHY, "findings") if path in fields]
    config.active_fields = fo.ActiveFields(paths=shown, exclude=False)
    config.color_scheme = _colours(plan, fields)
    dataset.info[_CROWDED] = plan.crowded
    dataset.default_classes = plan.classes
    dataset.info[_THRESHOLDS] = [list(scores.thresholds.items()) for scores in plan.scores]
    dataset.save()


def captions(dataset: Any) -> dict[str, list[str]]:
    """The attributes written on each field's boxes."""
    crowded = dataset.info.get(_CROWDED)
    named = {field: [] if crowded else ["label"] for field in (TRUTH, SUGGESTIONS)}
    scored = {model.field: [] if crowded else ["label", "confidence"] for model in MODELS}
    return named | scored | {field: [] for field in (*_FAINT, NEIGHBOURS, SURROUNDINGS)}


def legend(dataset: Any) -> dict[str, Any]:
    """The classes, each kind of box with whether the review has any, and each model's threshold for each class."""
    thresholds = dataset.info[_THRESHOLDS]
    listed = ["found", "missed", "right", "false_alarm", "near_miss"] if thresholds else []
    listed += [role for role in ROLES if role.startswith("other_") and len(thresholds) > 1]
    listed += ["suggestion"] * dataset.has_sample_field(SUGGESTIONS)
    return {"classes": dataset.default_classes, "roles": ROLES, "listed": listed, "thresholds": thresholds}


def _colours(plan: Plan, fields: dict[str, Any]) -> Any:
    """With a model, a box's colour is its outcome. Without one, it is its class."""

    def plain(path: str, colour: str) -> dict[str, Any]:
        # No box has this attribute, so all have the colour of its value "None".
        values = [{"value": "None", "color": colour}]
        return {"path": path, "fieldColor": colour, "colorByAttribute": MODELS[0].key, "valueColors": values}

    def by_outcome(path: str, key: str, usual: str, **roles: str) -> dict[str, Any]:
        roles |= {"tp": usual, "None": usual, "ignored": "ignored"}
        values = [{"value": outcome, "color": ROLES[role].colour} for outcome, role in roles.items()]
        return {"path": path, "fieldColor": ROLES[usual].colour, "colorByAttribute": key, "valueColors": values}

    scheme = [plain(SUGGESTIONS, ROLES["suggestion"].colour), plain(SURROUNDINGS, _BACKGROUND)]
    for model, prefix in zip(MODELS, ("", "other_"), strict=True):
        scheme += [plain(field, ROLES[f"{prefix}near_miss"].colour) for field in (model.near_misses, model.below)]
        scheme.append(by_outcome(model.field, model.key, f"{prefix}right", fp=f"{prefix}false_alarm"))
    if plan.scores:
        scheme += [by_outcome(field, MODELS[0].key, "found", fn="missed") for field in (TRUTH, NEIGHBOURS)]
    shown = [row for row in scheme if row["path"] in fields]
    # A tagged box is drawn in the colour of the first of these tags that it has.
    tags = [{"value": APPLIED, "color": APPLIED_COLOUR}]
    tags += [{"value": tag, "color": JUDGED_COLOUR} for tag in (ACCEPT, ADD, REJECT, DELETE, HARD)]
    tags += [{"value": RENAME + name, "color": JUDGED_COLOUR} for name in plan.classes]
    return fo.ColorScheme(
        color_pool=PALETTE, color_by="value", fields=shown, label_tags={"valueColors": tags}, opacity=1.0
    )
