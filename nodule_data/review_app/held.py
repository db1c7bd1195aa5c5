"""Changes that do not fit the data as it is read now. They are held in files, and tried again at each load."""

import shlex

from nodule_data.annotation.differences import describe
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.review_app.carry import Readings
from nodule_data.review_app.marks import all_tags
from nodule_data.review_app.review_files import Held, ReviewFiles
from nodule_data.review_app.schema import HARD
from nodule_data.system.findings import Finding


def read_with(dataset: Dataset) -> ReadOptions:
    known = (dataset.originals[source].options for source in dataset.sources if source in dataset.originals)
    return next(known, ReadOptions())


def held_findings(files: ReviewFiles) -> list[Finding]:
    """One for each change, with what brings it back."""
    header = files.header()
    now = read_with(header.dataset) if header else ReadOptions()
    return [finding for held in files.read_held() for finding in _findings(held, Readings(held.options, now))]


def _findings(held: Held, readings: Readings) -> list[Finding]:
    messages = []
    if held.whole and HARD in all_tags(held.marked.document):
        messages.append("was replaced by another image. Its star is kept, and comes back if the image is put back.")
    for change in held.changes:
        what = f"{change.kind} {' to '.join(describe(box) for box in change if box)}"
        why = "Its label or image has changed in the source. It comes back if that is put back."
        if readings.alters(*change):
            flags = [part for old, new in held.options.rename.items() for part in ("--rename", f"{old}={new}")]
            why = f"It comes back when you run `review` {f'with {shlex.join(flags)}' if flags else 'without --rename'}."
        elif readings.then != readings.now:
            why += " Or run `review` with the reading options that you had then."
        message = f'the change "{what}" does not fit now, so it is kept but not applied. {why}'
        messages.append(message)
    return [Finding("held-verdict", "warning", held.marked.sent.name, message) for message in messages]
