"""What a reviewer did in the App, for `apply` and `annotate`. The App need not be running."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nodule_data.annotation.edits import Edits
from nodule_data.runs.run import Run, is_run
from nodule_data.system import extras
from nodule_data.system.findings import Finding, NoduleError

if TYPE_CHECKING:
    from nodule_data.review_app.review_files import Header, Marked, Source


def applied_folder(source: "Source") -> Path:
    """Where `apply` keeps the backups of a review."""
    extras.require("review")
    from nodule_data.review_app.review_files import ReviewFiles

    return ReviewFiles.of(source).applied


def saved_header(source: "Source") -> "Header | None":
    """Bring the review's files up to date with what was done to its database from Python. None if there is none."""
    extras.require("review")
    from nodule_data.review_app.database import connect, database_exists
    from nodule_data.review_app.review_files import ReviewFiles, review_name
    from nodule_data.review_app.store import Store
    from nodule_data.review_app.strays import adopt_strays

    files, header = ReviewFiles.of(source), None
    if database_exists():
        with connect() as connection:
            adopt_strays(source, files, connection)
            if store := Store.find(connection, review_name(source), files):
                store.save_marks()
                header = store.header()
    return header or files.header()


def _read(source: "Source") -> tuple["Header", list["Marked"]]:
    if (header := saved_header(source)) is None:
        raise _never_opened(source)
    from nodule_data.review_app.review_files import ReviewFiles

    return header, ReviewFiles.of(source).read_all()


def _never_opened(source: "Source") -> NoduleError:
    from nodule_data.review_app.review_files import source_paths

    shown = ", ".join(map(str, source_paths(source)))
    return NoduleError(f"{shown}: has not been opened in the App at this path. Run `nodule-data review` on it first.")


def app_edits(source: "Source") -> Edits:
    """The verdicts and the edited boxes in the review of a run or a data folder."""
    header, images = _read(source)
    from nodule_data.review_app.effects import not_followed
    from nodule_data.review_app.held import held_findings
    from nodule_data.review_app.progress import edits_of
    from nodule_data.review_app.review_files import ReviewFiles

    notes = ((sent.name, note) for sent, document in images for note in not_followed(document, sent))
    findings = tuple(Finding("unclear-verdict", "warning", name, note) for name, note in notes)
    findings += tuple(held_findings(ReviewFiles.of(source)))
    run = Run.open(source) if isinstance(source, str | PathLike) and is_run(source) else source
    model = run.model_name if isinstance(run, Run) else "unknown"
    return replace(edits_of(header, images, model), findings=findings)


def selected_images(source: "Source", tag: str | None = None, view: str | None = None) -> list[str]:
    """The names of the images that have `tag`, on themselves or on a box, and are in the saved `view`, in its order."""
    if tag is None:
        return [] if view is None else _images_in(source, view)
    _, images = _read(source)
    from nodule_data.review_app.marks import all_tags

    tags = {sent.name: all_tags(document) for sent, document in images}
    if not (names := [name for name, given in tags.items() if tag in given]):
        used = sorted(set().union(*tags.values()))
        raise NoduleError(f"Nothing has the tag '{tag}'. Tags in use: {', '.join(used) or 'none'}.")
    return names if view is None else [name for name in _images_in(source, view) if tag in tags.get(name, ())]


def _images_in(source: "Source", view: str) -> list[str]:
    extras.require("review")
    from nodule_data.review_app.app import App
    from nodule_data.review_app.database import connect, database_exists
    from nodule_data.review_app.review_files import ReviewFiles, review_name
    from nodule_data.review_app.store import Store

    if database_exists():
        with connect() as connection:
            if store := Store.find(connection, review_name(source), ReviewFiles.of(source)):
                names = {str(found["_id"]): found["name"] for found in store.samples.find({}, {"name": 1})}
                with App() as app:
                    app.open(connection, store.name)
                    return [names[id_] for id_ in app.images_in(view)]
    raise _never_opened(source)
