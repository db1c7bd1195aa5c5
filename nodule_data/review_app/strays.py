"""Marks that only the database holds, as release 0.1.0 left them, for a project that has moved or was copied since."""

import shutil
from pathlib import Path

from nodule_data.dataset.identity import identify
from nodule_data.review_app import effects
from nodule_data.review_app.database import Connection
from nodule_data.review_app.review_files import Header, Marked, ReviewFiles, Source, review_name, source_paths
from nodule_data.review_app.store import Store
from nodule_data.system.migrations import first_folder
from nodule_data.system.stored_paths import T, paths_in, to_absolute, to_relative


def adopt_strays(source: Source, files: ReviewFiles, connection: Connection) -> None:
    """Write them into the files of `source`, if that has no review yet. What the database holds stays as it is."""
    paths = source_paths(source)
    if len(paths) != 1 or files.has_header() or Store.find(connection, review_name(source), files):
        return
    for store in Store.never_saved(connection, files):
        record = store.record()
        # A review's name holds a digest of its path, so a wrong guess of that path matches none.
        if record and review_name(old := first_folder(paths_in(record), str(paths[0]))) == store.name:
            _adopt(store, Header(record.dataset, record.batch), old, str(paths[0]))
            return


def _adopt(store: Store, header: Header, old: str, new: str) -> None:
    def moved(value: T) -> T:
        return to_absolute(to_relative(value, old), new, old)

    files, images = store.files, store.marked()
    for sent, document in images:
        effects.settle(document, sent)
        files.write(Marked(identify([moved(sent)])[0], document))
    if images:
        # What `apply` has written is noted in the loose files. The backups belong to the old place.
        for note in filter(Path.is_file, ReviewFiles.aside(store.name).applied.glob("*")):
            files.applied.mkdir(parents=True, exist_ok=True)
            shutil.copy(note, files.applied)
        files.save_header(moved(header))
