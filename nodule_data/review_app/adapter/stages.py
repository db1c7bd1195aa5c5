"""Saved views as FiftyOne's view stages."""

from functools import reduce
from operator import and_
from typing import Any

import fiftyone as fo
from fiftyone import ViewField as F

from nodule_data.review_app.adapter.patches import drop_patches, tiles
from nodule_data.review_app.schema import LABEL_FIELDS, LINKS, MODELS, NEIGHBOURS, SUGGESTIONS, SURROUNDINGS, TRUTH, WHY
from nodule_data.review_app.setup import Plan, View
from nodule_data.system.findings import NoduleError

_OURS = "nodule_data_views"  # in `dataset.info`, to tell our views from those that the reviewer saved


def save_views(dataset: Any, plan: Plan) -> None:
    drop_patches(dataset)
    names = [view.name for view in plan.views]
    for name in {*dataset.info.get(_OURS, ()), *names} & set(dataset.list_saved_views()):
        dataset.delete_saved_view(name)
    dataset.info[_OURS] = names
    dataset.save()
    name_class = plan.crowded and len(plan.classes) > 1  # the boxes have no captions of their own then
    for view in plan.views:
        built = _patches(dataset, view, name_class) if view.field else _images(dataset, view)
        dataset.save_view(view.name, built, view.description, view.colour)


def without_faint(view: Any) -> Any:
    """Thousands of hidden predictions on each image would make the grid slow."""
    faint = [model.below for model in MODELS if view.has_sample_field(model.below)]
    return view.exclude_fields(faint) if faint else view


def _images(dataset: Any, view: View) -> Any:
    images = without_faint(dataset.match({view.having: {"$nin": [None, 0]}}))
    return images.sort_by(view.sort, reverse=True, create_index=False) if view.sort else images


def _patches(dataset: Any, view: View, name_class: bool) -> Any:
    boxes, beside = dataset.exists(view.field), list(filter(dataset.has_sample_field, view.beside))
    if NEIGHBOURS in beside:
        boxes = boxes.set_field(NEIGHBOURS, F(TRUTH))
    if view.where:
        boxes = boxes.filter_labels(view.field, reduce(and_, (F(key) == value for key, value in view.where.items())))
    own, after = f"${view.field}", []
    for field in beside:
        # Each patch gets a copy of its image's other fields, so these are cut down to the few boxes of use first.
        of_use = "merged_by" if field == NEIGHBOURS else "doubted" if view.field == SUGGESTIONS else "explains"
        boxes = boxes.filter_labels(field, F(of_use).exists(), only_matches=False)
        after.append(fo.FilterLabels(field, _belongs_to(own, field), only_matches=False))
    caption = F(f"{own}.{WHY}")
    after.append(fo.SetField(WHY, caption.concat(": ", F(f"{own}.label")) if name_class else caption))
    square = {"_cls": "Detection", "_id": F(f"{own}._id"), "tags": [], "bounding_box": F(f"{own}.{SURROUNDINGS}")}
    after.append(fo.SetField(SURROUNDINGS, square))
    for stage in after:
        stage.validate(dataset)
    if view.sort:
        after.append(fo.SortBy(f"{view.field}.{view.sort}", reverse=True, create_index=False))
    # The image's plain fields go along: the sidebar forgets the group of any that a view lacks.
    left_out = {*LABEL_FIELDS, NEIGHBOURS, *dataset._get_default_sample_fields()}
    others = [field for field in dataset.get_field_schema() if field not in left_out] + beside
    # Adding the stages one by one would cut every view's patches now. This way, that waits until it is opened.
    return fo.DatasetView(dataset, _stages=[*boxes._stages, fo.ToPatches(view.field, other_fields=others), *after])


def _belongs_to(own: str, field: str) -> Any:
    """Whether a box of `field` explains the patch whose own box is at `own`."""
    if field == NEIGHBOURS:
        return F("merged_by").contains([F(f"{own}.{MODELS[0].near}")]) & (F("_id") != F(f"{own}._id"))
    return F("_id").to_string().is_in([F(f"{own}.{link}") for link in LINKS])


def images_in(dataset: Any, name: str) -> list[str]:
    saved = {fo.core.utils.to_slug(known): known for known in dataset.list_saved_views()}
    if (known := saved.get(fo.core.utils.to_slug(name) if any(map(str.isalnum, name)) else "")) is None:
        raise NoduleError(f"No saved view is named '{name}'. The review has: {', '.join(saved.values()) or 'none'}.")
    view = dataset.load_saved_view(known)
    if view._is_generated:
        view = fo.DatasetView._build(dataset, [_unsaved(stage) for stage in view._serialize()])
    return list(dict.fromkeys(image for _, image, _ in tiles(view)))


def _unsaved(stage: dict[str, Any]) -> dict[str, Any]:
    """The stage without its link to patches that were cut earlier."""
    return stage | {"kwargs": [[key, None if key == "_state" else value] for key, value in stage["kwargs"]]}
