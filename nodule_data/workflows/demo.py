"""`demo`: the whole loop on synthetic plates."""

import logging
from collections.abc import Callable
from pathlib import Path

from nodule_data.curation.convert import convert
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.review_app.review import Review, review
from nodule_data.system import extras, records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST, StrPath, staged_folder
from nodule_data.train.export.export import export
from nodule_data.train.train import train_model
from nodule_data.workflows.simulated_line import simulate_line
from nodule_data.workflows.synthetic_plates import generate_plates

log = logging.getLogger(__name__)


class _Marker(records.Record, tag="demo"):
    """The folder's `nodule-data.json`."""


def demo(
    out: StrPath,
    plates: int = 240,
    minutes: float = 4.0,
    seed: int = 0,
    *,
    port: int | None = None,
    app: bool = True,
    overwrite: bool = False,
    ready: Callable[[Evaluation, Review], None] | None = None,
) -> tuple[Evaluation, Review]:
    """Generate plates in `out`, convert, split, flip, train, evaluate and review. A second call goes on from the first.

    With `app`, it serves the App until Ctrl-C, and calls `ready` once that can be opened.
    """
    if plates < 20:
        raise NoduleError(f"{plates} plates are too few to split three ways. Ask for at least 20.")
    extras.require("train")
    extras.require("review")
    from nodule_data.review_app.app import listen
    from nodule_data.review_app.mongod import find_mongod

    if app and port is not None:
        listen(port).close()
    find_mongod()  # what can fail, fails before the training
    folder = Path(out)
    source, dataset = folder / "plates", folder / "dataset"
    if overwrite or records.folder_kind(folder) != "demo":
        log.info("1/4 Generating %d synthetic copper plates as Labelme files in %s", plates, source)
        with staged_folder(out, overwrite, kind="demo") as staging:
            generate_plates(staging / source.name, plates, seed)
            records.save(staging / MANIFEST, _Marker())
    if not dataset.exists():
        log.info("2/4 nodule-data convert %s %s --to yolo --split 70/15/15 --flip h", source, dataset)
        convert(source, dataset, "yolo", split="70/15/15", flip="h", seed=seed)
    log.info("3/4 nodule-data train %s --out %s --minutes %g", dataset, folder / "run", minutes)
    run = train_model(dataset, folder / "run", minutes=minutes, seed=seed, resume=True)
    evaluation = evaluate(run)
    log.info("4/4 nodule-data review %s", folder / "run")
    return evaluation, review(run, port=port, app=app, ready=lambda shown: ready(evaluation, shown) if ready else None)


def demo_line(out: StrPath, seed: int = 0) -> dict[str, list[str]]:
    """After `demo`: export its run into `out/line`, and put it on a simulated line there."""
    folder = Path(out) / "line"
    if not (model := folder / "model.zip").exists():
        log.info("nodule-data export %s --out %s", Path(out) / "run", model)
        export(Path(out) / "run", model, max_drop=100)
    return simulate_line(folder, seed=seed)
