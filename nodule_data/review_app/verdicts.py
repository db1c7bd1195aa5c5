"""What a reviewer did in the App, for `apply` and `annotate`. The App need not be running."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nodule_data.annotation.edits import Edits
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

if TYPE_CHECKING:
    from nodule_data.review_app.database import Connection
    from nodule_data.review_app.store import Record, Source, Store


@contextmanager
def _opened(source: "Source") -> Iterator[tuple["Connection", "Store", "Record"]]:
    extras.require("review")
    from nodule_data.review_app.database import connect, database_exists
    from nodule_data.review_app.store import Store, review_name, source_paths

    shown = ", ".join(map(str, source_paths(source)))
    never = NoduleError(f"{shown}: has not been opened in the App at this path. Run `nodule-data review` on it first.")
    if not database_exists():
        raise never
    with connect() as connection:
        store = Store.find(connection, review_name(source))
        if not (store and (record := store.record())):
            raise never
        yield connection, store, record


def app_edits(source: "Source") -> Edits:
    """The verdicts and the edited boxes in the review of a run or a data folder."""
    with _opened(source) as (_, store, record):
        from nodule_data.review_app.marks import read_edits

        read = [read_edits(document, sent) for sent, document in store.marked()]
    findings = tuple(finding for _, found in read for finding in found)
    return Edits(record.batch, record.dataset, tuple(edits for edits, _ in read), findings)


def selected_images(source: "Source", tag: str | None = None, view: str | None = None) -> list[str]:
    """The names of the images that have `tag`, on themselves or on a box, and are in the saved `view`, in its order."""
    with _opened(source) as (connection, store, _):
        from nodule_data.review_app.app import App
        from nodule_data.review_app.schema import LABEL_FIELDS

        paths = ["tags", *(f"{field}.detections.tags" for field in LABEL_FIELDS)]
        query = {} if tag is None else {"$or": [{path: {"$eq": tag}} for path in paths]}
        names = {str(found["_id"]): found["name"] for found in store.samples.find(query, {"name": 1})}
        if tag is not None and not names:
            used = sorted({str(name) for path in paths for name in store.samples.distinct(path)})
            raise NoduleError(f"Nothing has the tag '{tag}'. Tags in use: {', '.join(used) or 'none'}.")
        if view is None:
            return list(names.values())
        with App() as app:
            app.open(connection, store.name)
            return [names[id_] for id_ in app.images_in(view) if id_ in names]
