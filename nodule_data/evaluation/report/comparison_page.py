"""A comparison as one page."""

import pandas as pd

from nodule_data.evaluation.causes import FN_CAUSES
from nodule_data.evaluation.compare import Comparison
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.report.galleries import Shot, add_gallery, add_plates, mark_of, varied
from nodule_data.evaluation.report.page import Page
from nodule_data.evaluation.report.thumbnails import ERROR, TRUTH
from nodule_data.evaluation.summary import images_text
from nodule_data.evaluation.titles import OUTLINE_TERMS, TERMS, split_title
from nodule_data.system.output import StrPath
from nodule_data.system.plurals import counted


def write_comparison(comparison: Comparison, path: StrPath) -> None:
    base, *others = comparison.evaluations
    page = Page(
        f"Against {base.name}, on {split_title(base.split)}", f"{images_text(base)}. Grades: {base.grades.text()}"
    )
    for other in others:
        page.answer(comparison.answer(other))
    page.notes(comparison.notes)
    for other in others:
        _model(page, comparison, other)
    page.save(path)


def _model(page: Page, comparison: Comparison, other: Evaluation) -> None:
    base, changes = comparison.evaluations[0], comparison.changes[comparison.changes.run == other.name]
    found, lost = (int((changes.change == change).sum()) for change in ("found", "lost"))
    page.section(other.name, f"Found {counted(found, 'defect')} that {base.name} missed, and lost {lost:,}.")
    page.text(f"{TERMS} {OUTLINE_TERMS}" if base.outlines and other.outlines else TERMS)
    columns = ["Figure", "Verdict", "Baseline", "This model", "Difference", "Interval"]
    page.table(pd.DataFrame(comparison.cells(other), columns=columns))
    if comparison.rows(other).low.notna().any():
        page.text(
            "The intervals hold all together with 95% confidence. A verdict is better or worse only if its interval "
            "leaves out 0."
        )
    page.text("“Too few” means that more images are needed to say.")
    before, after = base.plates, other.plates
    add_plates(page, other, after.bad & after.passed & ~before.passed, "Bad plates that only this model passes")
    add_plates(page, other, after.bad & after.passed & before.passed, "Bad plates that both pass")
    add_plates(page, other, ~after.bad & ~after.passed & before.passed, "Good plates that only this model rejects")
    for change, colour in (("lost", ERROR), ("found", TRUTH)):
        shots: list[Shot] = [
            (row.sample, [mark_of(base, row.row, colour)], f"{row.label}: {FN_CAUSES[row.cause].lower()}")
            for row in varied(changes[changes.change == change], "label").itertuples()
        ]
        add_gallery(page, base.dataset, shots, f"Defects {change}, with the cause of the miss")
