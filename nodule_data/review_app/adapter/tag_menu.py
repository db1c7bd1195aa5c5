"""FiftyOne's tag menu, made to last. As it comes, it tags a patch itself, which is a copy that no label hears of."""

import json
from typing import Any

from fiftyone.core.utils import run_sync_task
from fiftyone.server.routes.tag import Tag
from fiftyone.server.utils import change_label_tags
from fiftyone.server.view import get_view
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from nodule_data.review_app.adapter.patches import drop_patches
from nodule_data.review_app.schema import LABEL_FIELDS


class BoxTag(Tag):
    """In a view of patches, a tag goes on the selected boxes, or else on each patch's own box."""

    async def post(self, request: Request) -> Response:
        data = await request.json()
        view = await get_view(data["dataset"], stages=data.get("view"), awaitable=True)
        if view._is_patches and not (data.get("target_labels") and data.get("labels")):
            data |= {"target_labels": True, "labels": None, "label_fields": list(view._label_fields)}

        async def receive() -> Message:
            return {"type": "http.request", "body": json.dumps(data).encode()}

        response = await super().post(Request(request.scope, receive))
        await run_sync_task(_pass_on, view, data)
        return response


def _pass_on(view: Any, data: dict[str, Any]) -> None:
    dataset = view._root_dataset
    for label in (data.get("labels") or ()) if view._is_patches else ():
        if label["field"] not in view._label_fields:  # a box drawn beside the patch's own
            fields = list(filter(dataset.has_sample_field, LABEL_FIELDS))
            change_label_tags(dataset.select_labels(ids=[label["label_id"]], fields=fields), data["changes"], fields)
    drop_patches(dataset, but=view._dataset.name)
