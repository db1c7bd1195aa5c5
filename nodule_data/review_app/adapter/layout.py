"""The dataset's fields, and how the App lays them out: sidebar, colours and the box editor."""

from typing import Any

import fiftyone as fo

from nodule_data.review_app.adapter.stages import drop_patches
from nodule_data.review_app.schema import MODELS, NEAR_MISSES, SUGGESTIONS, TRUTH, WHY, Model
from nodule_data.review_app.setup import BLUE, CYAN, GREEN, MAGENTA, YELLOW, Plan

_GREY, _PURPLE, _ORANGE = "#9aa0a6", "#c58af9", "#ff9f1c"
_LONGEST_MENU = 1000  # FiftyOne's limit
_CROWDED = "nodule_data_crowded"  # in `dataset.info`
_FAINT = (NEAR_MISSES, *(model.below for model in MODELS))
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
    texts = dict.fromkeys((model.key, model.cause, f"{model.key}_id", model.near), fo.StringField)
    return {**texts, f"{model.key}_iou": fo.FloatField, "explains": fo.BooleanField}


def declare_fields(dataset: Any, models: tuple[Model, ...]) -> None:
    """Declare the fields of these models, and the others that the documents have."""
    truth = {"size_px": fo.FloatField, "iscrowd": fo.BooleanField, "doubted": fo.StringField}
    fields = _boxes(TRUTH, truth) | {"findings": fo.ListField(fo.StringField())}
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
        group("labels", [*boxes, *_FAINT]),
        group("image", ["name", "split", "labels", "findings", "finding_notes"]),
        group("errors", [WHY, *_ERROR_FIELDS, *counts]),
        group("metadata", ["id", "filepath", *metadata, "revision", "created_at", "last_modified_at"], False),
    ]
    config = dataset.app_config
    config.sidebar_groups = [group for group in groups if group.paths]
    shown = [path for path in (*boxes, NEAR_MISSES, WHY, "findings") if path in fields]
    config.active_fields = fo.ActiveFields(paths=shown, exclude=False)
    config.color_scheme = _colours(plan, fields)
    dataset.info[_CROWDED] = plan.crowded
    dataset.default_classes = plan.classes
    editor = {"type": "detections", "component": "dropdown", "classes": plan.classes, "attributes": []}
    if not 0 < len(plan.classes) <= _LONGEST_MENU:
        editor = {"type": "detections", "component": "text", "attributes": []}
    dataset.set_label_schemas(dataset.label_schemas | {TRUTH: editor})
    dataset.activate_label_schemas([TRUTH] if TRUTH not in dataset.active_label_schemas else [])
    dataset.save()


def captions(dataset: Any) -> dict[str, list[str]]:
    """The attributes written on each field's boxes."""
    crowded = dataset.info.get(_CROWDED)
    named = {field: [] if crowded else ["label"] for field in (TRUTH, SUGGESTIONS)}
    scored = {model.field: [] if crowded else ["label", "confidence"] for model in MODELS}
    return named | scored | {field: ["confidence"] for field in _FAINT}


def _colours(plan: Plan, fields: dict[str, Any]) -> Any:
    """With a model, a box's colour is its outcome. Without one, it is its class."""

    def by(path: str, colour: str, attribute: str = "label", values: dict[str, str] | None = None) -> dict[str, Any]:
        pairs = [{"value": value, "color": shade} for value, shade in (values or {}).items()]
        return {"path": path, "fieldColor": colour, "colorByAttribute": attribute, "valueColors": pairs}

    first, second = MODELS
    scheme = [by(field, _GREY, values=dict.fromkeys(plan.classes, _GREY)) for field in _FAINT]
    scheme.append(by(SUGGESTIONS, CYAN, values=dict.fromkeys(plan.classes, CYAN)))
    if plan.scores:
        scheme += [
            by(TRUTH, GREEN, first.key, {"tp": GREEN, "fn": MAGENTA, "ignored": _GREY, "None": GREEN}),
            by(first.field, BLUE, first.key, {"tp": BLUE, "fp": YELLOW, "ignored": _GREY}),
            by(second.field, _PURPLE, second.key, {"tp": _PURPLE, "fp": _ORANGE, "ignored": _GREY}),
        ]
    return fo.ColorScheme(color_by="value", opacity=1.0, fields=[row for row in scheme if row["path"] in fields])
