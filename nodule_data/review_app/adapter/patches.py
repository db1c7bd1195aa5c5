"""A view's patches are copies of the boxes, in a dataset of their own. They go stale as boxes are tagged and edited."""

from typing import Any

import fiftyone as fo
from bson import ObjectId, json_util

from nodule_data.review_app.schema import LABEL_FIELDS, NEIGHBOURS, TRUTH, detections


def drop_patches(dataset: Any, but: str | None = None) -> None:
    """Those of the saved views. FiftyOne cuts dropped ones again when they are opened."""
    dataset._doc.reload("saved_views")
    for saved in dataset._doc.get_saved_views():
        for stage in map(json_util.loads, saved.view_stages):
            name = (dict(stage["kwargs"]).get("_state") or {}).get("name")
            if name and name != but and fo.dataset_exists(name):
                fo.delete_dataset(name)


def copy_boxes(view: Any, images: list[ObjectId]) -> None:
    """Bring the patches of these images up to date where they are, for the view that is on the screen."""
    copies = view._dataset._sample_collection
    for image in view._root_dataset._sample_collection.find({"_id": {"$in": images}}):
        boxes = {box["_id"]: box for field in LABEL_FIELDS for box in detections(image, field)}
        for patch in copies.find({"_sample_id": image["_id"]}):
            for field in (*LABEL_FIELDS, NEIGHBOURS):
                if "_id" in (patch.get(field) or ()):
                    patch[field] = boxes.get(patch[field]["_id"], patch[field])
                elif shown := detections(patch, field):
                    shown[:] = [boxes[box["_id"]] for box in shown if box["_id"] in boxes]
            copies.replace_one({"_id": patch["_id"]}, patch)


def tiles(view: Any) -> list[tuple[str, str, str | None]]:
    """For each tile of the grid: its id, its image's id and, for a patch, its box's id."""
    if not view._is_patches:
        return [(id_, id_, None) for id_ in view.values("id")]
    # An evaluation patch holds lists: of a label, of a prediction, or of both.
    fields = sorted(view._label_fields, key=lambda field: field != TRUTH)
    paths = [view._get_label_field_path(field, "id")[1] for field in fields]
    rows = []
    for tile, image, *ids in zip(*view.values(["id", "sample_id", *paths]), strict=True):
        box = next(filter(None, ids), None)
        rows.append((tile, image, box[0] if isinstance(box, list) else box))
    return rows
