"""What the plugin's JavaScript asks of the server, at `/review/NAME`. Each request and each answer is JSON."""

from typing import Any

import msgspec
from fiftyone.core.json import stringify
from fiftyone.core.utils import run_sync_task
from fiftyone.server.view import get_view
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nodule_data.dataset.model import XYXY
from nodule_data.review_app.adapter import layout, patches
from nodule_data.review_app.adapter.handover import Labelme
from nodule_data.review_app.adapter.stages import without_faint
from nodule_data.review_app.desk import Desk, Target
from nodule_data.system.findings import NoduleError

PREFIX = "/review/"


class Routes:
    NAMES = ("items", "survey", "picture", "judge", "draw", "undo", "tiles", "labelme")

    def __init__(self, dataset: Any, desk: Desk, labelme: Labelme) -> None:
        self._dataset, self._desk, self._labelme = dataset, desk, labelme

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name, status = scope["path"].removeprefix(PREFIX), 200
        try:
            if name not in self.NAMES or scope["method"] != "POST":
                raise NoduleError("There is no such request.")
            arguments = await Request(scope, receive).json()
            answer = await run_sync_task(lambda: getattr(self, name)(**arguments))
        except (NoduleError, OSError) as error:
            answer, status = {"error": str(error)}, 400
        await Response(msgspec.json.encode(answer), status, media_type="application/json")(scope, receive, send)

    def items(self, dataset: str, stages: Any, filters: Any, extended: Any) -> dict[str, Any]:
        """What the grid shows, in its order, and the legend."""
        if dataset != self._dataset.name:
            raise NoduleError("This App was started for other data. Run `nodule-data review` on this one.")
        view = get_view(dataset, stages=stages, filters=filters, extended_stages=extended)
        items = [{"tile": tile, "image": image, "box": box} for tile, image, box in patches.tiles(view)]
        return {"items": items, "legend": layout.legend(self._dataset)}

    def survey(self) -> dict[str, Any]:
        return self._desk.survey()

    def picture(self, target: dict[str, Any]) -> dict[str, Any]:
        return self._desk.picture(_target(target))

    def judge(self, targets: list[dict[str, Any]], verdict: str) -> dict[str, Any]:
        return self._desk.judge(list(map(_target, targets)), verdict)

    def draw(self, target: dict[str, Any], label: str, xyxy: XYXY) -> dict[str, Any]:
        return self._desk.draw(_target(target), label, xyxy)

    def undo(self) -> dict[str, Any]:
        return self._desk.undo()

    def tiles(self, stages: Any) -> list[Any]:
        """The grid's tiles that are out of date, as they are now. The grid swaps them in, and so keeps its place."""
        if not (images := self._desk.take_changed()):
            return []
        view = get_view(self._dataset.name, stages=stages)
        if view._is_patches:
            patches.copy_boxes(view, images)
        patches.drop_patches(self._dataset, but=view._dataset.name)
        changed = without_faint(view).match({"_sample_id" if view._is_patches else "_id": {"$in": images}})
        return stringify(list(changed._aggregate()))

    def labelme(self, targets: list[dict[str, Any]]) -> dict[str, str]:
        if not (ids := list(dict.fromkeys(target["image"] for target in targets))):
            raise NoduleError("Select the images or patches to open.")
        return {"folder": str(self._labelme.open(self._dataset.select(ids, ordered=True).values("name")))}


def _target(fields: dict[str, Any]) -> Target:
    return Target(fields["image"], fields.get("box"))
