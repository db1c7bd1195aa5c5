"""`review`: a run, or a dataset with or without predictions, in the FiftyOne App."""

import os
import threading
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.titles import split_title
from nodule_data.runs.run import Run, is_run
from nodule_data.system import extras
from nodule_data.system.findings import Finding
from nodule_data.system.output import StrPath
from nodule_data.system.plurals import counted
from nodule_data.system.screen import has_screen

if TYPE_CHECKING:
    import pandas as pd

    from nodule_data.review_app.content import Content


class Review(msgspec.Struct):
    """What was loaded. The counts are the first model's, and None without one."""

    dataset: str  # its name in FiftyOne
    images: int
    boxes: int
    views: dict[str, int]  # patches or images in each saved view
    reused: bool
    url: str | None = None
    split: str | None = None
    predictions: int | None = None
    tp: int | None = None
    fp: int | None = None
    fn: int | None = None
    # For a script's own `import fiftyone`: FIFTYONE_DATABASE_URI, while the App runs, and FIFTYONE_DATABASE_NAME.
    database_uri: str | None = None
    database_name: str | None = None
    findings: tuple[Finding, ...] = ()  # the changes that are held, since they do not fit the data now

    def text(self) -> str:
        done = "Reopened" if self.reused else "Loaded"
        lines = [f"{done} {counted(self.images, 'image')} and {counted(self.boxes, 'label')}."]
        if self.split:
            alarms = counted(self.fp or 0, "false alarm")
            lines.append(f"On {split_title(self.split)}: {self.tp:,} found, {self.fn:,} missed, {alarms}.")
        if self.views:
            lines += ["Saved views:", *(f"{count:>9,}  {name}" for name, count in self.views.items())]
        if self.findings:
            lines.append(f"Kept for later: {counted(len(self.findings), 'change')} that cannot be made now.")
            lines += [f"  {finding.file}: {finding.message}" for finding in self.findings]
        if self.url:
            lines += [f"The App is at {self.url}", "Press Ctrl-C to stop it. Tags and edits are kept."]
        return "\n".join(lines)


def review(
    source: StrPath | Run | Dataset,
    predictions: "StrPath | pd.DataFrame | None" = None,
    *,
    against: StrPath | Run | None = None,
    split: str | None = None,
    conf: float | Mapping[str, float] | None = None,
    iou: float = 0.5,
    recall: float | None = None,
    audit: bool | None = None,
    reset: bool = False,
    port: int | None = None,
    app: bool = True,
    browser: bool = True,
    ready: Callable[[Review], None] | None = None,
    options: ReadOptions | None = None,
) -> Review:
    """Load `source` into FiftyOne and, with `app`, serve it until Ctrl-C. `ready` is called once it can be opened.

    `against` is a second run to show beside the first. `split`, `conf`, `iou` and `recall` are `evaluate`'s.
    `audit` adds the checks that read every image; by default they run when there are no predictions.
    `reset` discards the tags and edits of earlier reviews of this source.
    """
    extras.require("review")
    from nodule_data.review_app.app import App, listen

    if isinstance(predictions, str | os.PathLike) and is_run(predictions) and against is None:
        predictions, against = None, predictions
    if app and port is not None:
        listen(port).close()  # fail before the work, not after it
    with App() as fiftyone:
        # Imported here, while the other process imports FiftyOne.
        from nodule_data.review_app.content import gather
        from nodule_data.review_app.database import connect
        from nodule_data.review_app.held import held_findings
        from nodule_data.review_app.load import load
        from nodule_data.review_app.review_files import ReviewFiles, review_name, source_paths
        from nodule_data.review_app.strays import adopt_strays
        from nodule_data.review_app.views import saved_views

        content = gather(source, predictions, against, audit, options, split=split, conf=conf, iou=iou, recall=recall)
        name, files, views = review_name(source), ReviewFiles.of(source), saved_views(content)
        with connect() as connection, fiftyone:  # the App ends before its database does
            adopt_strays(source, files, connection)
            reused = load(content, views, name, files, connection, fiftyone, reset)
            result = _summary(content, name, {view.name: view.count for view in views}, reused)
            result.database_name, result.findings = connection.database.name, tuple(held_findings(files))
            if app or not connection.ours:  # our own server stops with this command
                result.database_uri = connection.shown_uri
            if not app:
                return result
            opening = views[0].name if content.evaluations else None
            del content
            paths = [str(path) for path in source_paths(source)]
            labelme = {"source": paths[0] if len(paths) == 1 else paths, "options": options}
            result.url = fiftyone.serve(port, opening, [str(files.folder), str(files.applied)], labelme)
            with suppress(KeyboardInterrupt):
                if ready:
                    ready(result)
                if browser and has_screen():  # without one, a text browser would take over the terminal
                    threading.Thread(target=webbrowser.open, args=[result.url], daemon=True).start()
                fiftyone.wait()
    return result


def _summary(content: "Content", name: str, views: dict[str, int], reused: bool) -> Review:
    result = Review(name, len(content.dataset.samples), content.dataset.box_count, views, reused)
    for evaluation in content.evaluations[:1]:
        result.split, result.predictions = evaluation.split, int((evaluation.boxes["kind"] == "prediction").sum())
        result.tp, result.fp, result.fn = (int(evaluation.images[count].sum()) for count in ("tp", "fp", "fn"))
    return result
