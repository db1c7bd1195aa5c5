"""FiftyOne's web App on 127.0.0.1, closed to other sites and kept from calling any."""

import asyncio
import json
from collections.abc import Awaitable, Callable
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

from nodule_data.review_app.adapter.layout import captions
from nodule_data.review_app.adapter.stages import drop_patches
from nodule_data.review_app.adapter.tag_menu import BoxTag
from nodule_data.review_app.app import listen
from nodule_data.review_app.keeper import HOST

# The App's page asks Google for a font. With this, the browser sends nothing anywhere else.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:"


def _page(dataset: Any) -> str:
    """The App's page, with a first choice of captions: FiftyOne keeps that setting only in the browser."""
    key, value = json.dumps(f"shownLabelAttributes-{dataset._doc.id}"), json.dumps(json.dumps(captions(dataset)))
    page = Path(SERVER_DIR, "static", "index.html").read_text("utf-8")
    return page.replace("<head>", f"<head><script>localStorage[{key}] ??= {value}</script>", 1)


def _cut_patches(dataset: Any, slug: str | None) -> None:
    """Once, before the page's first requests would each do it at the same time."""
    for name in dataset.list_saved_views():
        if to_slug(name) == slug:
            dataset.load_saved_view(name)


class Guard:
    """The App serves any file and runs operators, so it answers only pages that it served itself."""

    def __init__(self, dataset: Any, opening: str) -> None:
        self.dataset, self.opening = dataset, opening

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["content-security-policy"] = _POLICY
            await send(message)

        handler: Callable[[Scope, Receive, Send], Awaitable[None]] = fiftyone_app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            local = host.partition(":")[0] in (HOST, "localhost")
            if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
                handler = PlainTextResponse(f"Open the App at {HOST}.", 403)
            elif scope["path"] == "/":
                handler = RedirectResponse(self.opening)
            elif scope["path"] == "/tag":
                handler = BoxTag
            elif headers.get("sec-fetch-dest") == "document":
                # The server remembers the image that an earlier tab had open, and a page on another view fails on it.
                get_state().sample_id = None
                if scope["path"] == self.opening.partition("?")[0]:
                    await run_sync_task(_cut_patches, self.dataset, QueryParams(scope["query_string"]).get("view"))
                    handler = HTMLResponse(_page(self.dataset), headers={"cache-control": "no-store"})
        await handler(scope, receive, send_with_policy)
        if handler is fiftyone_app and scope.get("method") in ("PATCH", "DELETE"):  # a box was edited
            on_screen = QueryParams(scope["query_string"]).get("generated_dataset")
            await run_sync_task(drop_patches, self.dataset, on_screen)


def serve(dataset: Any, port: int | None, view: str | None, ready: Callable[[str], None]) -> None:
    listener = listen(port)
    port = listener.getsockname()[1]
    opening = f"/datasets/{dataset.name}"
    drop_patches(dataset)
    if view:
        opening += f"?view={to_slug(view)}"
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    set_port(port)
    ready(f"http://{HOST}:{port}{opening}")  # the socket listens already, so an early request just waits
    asyncio.run(hypercorn(Guard(dataset, opening), config))  # type: ignore[arg-type]
