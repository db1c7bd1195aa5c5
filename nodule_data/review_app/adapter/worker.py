"""The App's process: it answers one JSON request a line, and ends when its parent does."""

import os
import sys
from pathlib import Path
from typing import IO, Any

import msgspec

from nodule_data.review_app.setup import Plan
from nodule_data.system.findings import NoduleError
from nodule_data.system.parent import end_with

_SETTINGS = {
    "FIFTYONE_DO_NOT_TRACK": "true",
    "FIFTYONE_SERVER": "1",
    "FIFTYONE_PLUGINS_DIR": str(Path(__file__).with_name("plugin")),
    "FIFTYONE_PLUGINS_CACHE_ENABLED": "true",
    "FIFTYONE_SHOW_PROGRESS_BARS": "false",
    "FIFTYONE_APP_DEFAULT_QUERY_PERFORMANCE": "false",  # that mode leaves the counts out of the sidebar
    "FIFTYONE_APP_ENABLE_QUERY_PERFORMANCE": "false",
    "FIFTYONE_EXECUTION_STORE_NOTIFICATION_SERVICE_DISABLED": "true",
}
# What the process was started with, for the programs that it starts in turn.
USER_ENVIRONMENT = dict(os.environ)


def _import_fiftyone(folder: str) -> None:
    """FiftyOne takes its settings from the environment and from ~/.fiftyone. Give it ours in both places."""
    for name in [name for name in os.environ if name.startswith("FIFTYONE_")]:
        del os.environ[name]
    import matplotlib

    matplotlib.get_cachedir()  # settled before the home moves, or its font list would be built again
    os.environ.update(_SETTINGS, HOME=folder, USERPROFILE=folder)
    import fiftyone  # noqa: F401


class Worker:
    def __init__(self, replies: IO[bytes]) -> None:
        self.replies = replies
        self.dataset: Any = None

    def reply(self, **message: Any) -> None:
        self.replies.write(msgspec.json.encode(message) + b"\n")
        self.replies.flush()

    def open(self, uri: str, database: str, name: str, reset: bool) -> None:
        import fiftyone as fo

        from nodule_data.review_app.adapter.layout import open_dataset

        fo.config.database_uri, fo.config.database_name = uri, database
        self.dataset = open_dataset(name, reset)

    def furnish(self, plan: dict[str, Any]) -> None:
        from nodule_data.review_app.adapter import layout, results, stages

        wanted = msgspec.convert(plan, Plan)
        self.dataset.reload()
        results.register(self.dataset, wanted)
        layout.arrange(self.dataset, wanted)
        stages.save_views(self.dataset, wanted)

    def images_in(self, view: str) -> list[str]:
        from nodule_data.review_app.adapter.stages import images_in

        return images_in(self.dataset, view)

    def serve(self, port: int | None, view: str | None, folders: list[str], labelme: dict[str, Any]) -> None:
        """Replies once the server answers, and never returns."""
        import fiftyone as fo
        from fiftyone.core.odm import get_db_conn

        from nodule_data.review_app.adapter import handover, server
        from nodule_data.review_app.database import Connection
        from nodule_data.review_app.desk import Desk
        from nodule_data.review_app.review_files import ReviewFiles
        from nodule_data.review_app.store import Store

        connection = Connection(fo.config.database_uri, get_db_conn())
        store = Store.find(connection, self.dataset.name, ReviewFiles(*map(Path, folders)))
        assert store
        guard = server.Guard(self.dataset, view, Desk(store), handover.Labelme(labelme, USER_ENVIRONMENT))
        server.serve(guard, port, lambda url: self.reply(result=url))


def main(parent: int, folder: str) -> None:
    end_with(parent)
    worker = Worker(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # FiftyOne prints
    _import_fiftyone(folder)
    for line in sys.stdin.buffer:
        method, arguments = msgspec.json.decode(line)
        try:
            worker.reply(result=getattr(worker, method)(**arguments))
        except NoduleError as error:
            worker.reply(error=str(error))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
