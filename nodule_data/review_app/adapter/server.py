"""FiftyOne's web App on 127.0.0.1, closed to other sites and kept from calling any."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fiftyone.constants import SERVER_DIR
from fiftyone.core.utils import run_sync_task, to_slug
from fiftyone.server.app import app as fiftyone_app
from fiftyone.server.events import get_state, set_port
from hypercorn.asyncio import serve as hypercorn
from hypercorn.config import Config
from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from starlette.types import Message, Receive, Scope, Send

from nodule_data.review_app.adapter.handover import Labelme
from nodule_data.review_app.adapter.layout import captions
from nodule_data.review_app.adapter.patches import drop_patches
from nodule_data.review_app.adapter.routes import PREFIX, Routes
from nodule_data.review_app.adapter.tag_menu import BoxTag
from nodule_data.review_app.app import listen
from nodule_data.review_app.desk import Desk
from nodule_data.review_app.keeper import HOST

# The App's page asks Google for a font. With this, the browser sends nothing anywhere else.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"
_MAY_CHANGE_BOXES = ("/tag", "/dataset/", "/operators/execute")


def _page(dataset: Any) -> str:
    """The App's page, with the settings that FiftyOne keeps only in the browser."""
    key, value = json.dumps(f"shownLabelAttributes-{dataset._doc.id}"), json.dumps(json.dumps(captions(dataset)))
    settings = (
        f"localStorage[{key}] ??= {value};"
        'localStorage["fiftyone-enterprise-tooltip-seen"] = true;'  # an advert, which would cover the count
        f'delete localStorage["{dataset.name}_modalMode"];'  # Annotate opens the plugin's screen, not FiftyOne's own
    )
    page = Path(SERVER_DIR, "static", "index.html").read_text("utf-8")
    return page.replace("<head>", f"<head><script>{settings}</script>", 1)


class Guard:
    """The App serves any file and runs operators, so it answers only pages that it served itself."""

    def __init__(self, dataset: Any, view: str | None, desk: Desk, labelme: Labelme) -> None:
        self.dataset, self.desk, self.routes = dataset, desk, Routes(dataset, desk, labelme)
        self.opening = f"/datasets/{dataset.name}" + (f"?view={to_slug(view)}" if view else "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = datetime.now(UTC).replace(microsecond=0)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["content-security-policy"] = _POLICY
                if message["status"] == 200 and scope["path"].startswith(_MAY_CHANGE_BOXES):
                    await run_sync_task(self.desk.take_in, started)
            await send(message)

        handler = await self._handler(scope) if scope["type"] == "http" else fiftyone_app
        await handler(scope, receive, send_with_policy)

    async def _handler(self, scope: Scope) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "")
        local = host.partition(":")[0] in (HOST, "localhost")
        if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse(f"Open the App at {HOST}.", 403)
        if path == "/":
            return RedirectResponse(self.opening)
        if path == "/tag":
            return BoxTag
        if path.startswith(PREFIX):
            return self.routes
        if headers.get("sec-fetch-dest") == "document":
            # The server remembers the image that an earlier tab had open, and a page on another view fails on it.
            get_state().sample_id = None
            if path == self.opening.partition("?")[0]:
                await run_sync_task(self._cut_patches, QueryParams(scope["query_string"]).get("view"))
                return HTMLResponse(_page(self.dataset), headers={"cache-control": "no-store"})
        return fiftyone_app

    def _cut_patches(self, slug: str | None) -> None:
        """Once, before the page's first requests would each do it at the same time."""
        self.desk.survey()
        if self.desk.take_changed():
            drop_patches(self.dataset)
        for name in self.dataset.list_saved_views():
            if to_slug(name) == slug:
                self.dataset.load_saved_view(name)


def serve(guard: Guard, port: int | None, ready: Callable[[str], None]) -> None:
    listener = listen(port)
    port = listener.getsockname()[1]
    drop_patches(guard.dataset)
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    set_port(port)
    ready(f"http://{HOST}:{port}{guard.opening}")  # the socket listens already, so an early request just waits
    asyncio.run(hypercorn(guard, config))  # type: ignore[arg-type]
