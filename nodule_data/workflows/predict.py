"""Predictions of a run or an exported file, for images or a dataset. An exported file needs no torch."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from nodule_data.converters.predictions.frame import predictions_frame, write_predictions
from nodule_data.converters.tree import Tree
from nodule_data.dataset.headers import IMAGE_EXTENSIONS, read_header
from nodule_data.dataset.model import Dataset, Origin, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.inference.boxes import Detections
from nodule_data.inference.candidates import SCORING_CONF
from nodule_data.inference.predictor import Predictor
from nodule_data.inference.runtimes import Device
from nodule_data.inference.samples import sample_predictions
from nodule_data.line.frame import Stamp, stamp_of
from nodule_data.runs.run import Run
from nodule_data.system.cluster import spread
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import MANIFEST, StrPath, check_file
from nodule_data.system.parallel import map_threads
from nodule_data.system.plurals import counted
from nodule_data.system.progress import track
from nodule_data.workflows.models import Model, open_model

if TYPE_CHECKING:
    import pandas as pd

Images = StrPath | Sequence[StrPath] | Dataset

_JOB_IMAGES, _MIN_JOBS = 256, 16  # on a cluster


class _Seen(NamedTuple):
    """What is kept of a prediction."""

    instances: Detections
    doubt: Finding | None


def predict(
    model: Model,
    images: Images,
    out: StrPath | None = None,
    *,
    conf: float | None = SCORING_CONF,
    split: str | None = None,
    device: Device = "auto",
    ray: str | None = None,
    overwrite: bool = False,
    options: ReadOptions | None = None,
) -> "pd.DataFrame":
    """One row for each box: image, label, x0, y0, x1, y1, score, and any segmentation. `out` gets them as COCO results.

    The default `conf` keeps the weak boxes that mAP needs; None applies the model's own thresholds.
    The frame's `attrs` hold the number of `images` and the `findings`, which name each picture that is in doubt.
    """
    if conf is not None and not 0 < conf <= 1:
        raise NoduleError(f"--conf {conf}: give a number above 0 and at most 1.")
    if out is not None:
        check_file(out, overwrite, "an output of `predict`", _is_predictions)
    dataset = images if isinstance(images, Dataset) else read_images(images, split is not None, options)
    samples = dataset.subset(split).samples if split else dataset.samples
    if ray is None:
        predictor = open_model(model, device)
        classes, seen = predictor.card.classes, list(track(_see(predictor, samples, conf), "Predicting", len(samples)))
    else:
        classes, seen = _see_on_cluster(model, samples, conf, device, ray)
    frame = predictions_frame([sample.name for sample in samples], classes, [one.instances for one in seen])
    if out is not None:
        write_predictions(frame, replace(dataset, classes=dataset.classes or classes), out)
    frame.attrs.update(images=len(samples), findings=(*dataset.findings, *(one.doubt for one in seen if one.doubt)))
    return frame


def _is_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return start == b"[]" or (start.startswith(b"[{") and b'"category_name"' in start)


def read_images(images: StrPath | Sequence[StrPath], as_dataset: bool, options: ReadOptions | None) -> Dataset:
    """Image files and folders of them. What holds no image files, or has a manifest, is read as a dataset."""
    paths = [str(path) for path in ([images] if isinstance(images, str | PathLike) else images)]
    files: dict[str, str] = {}  # each one's root
    unseen: list[Finding] = []
    for path in paths:
        if os.path.isdir(path):
            tree = Tree(os.path.abspath(path))
            files.update(dict.fromkeys(tree.images, tree.root))
            unseen += tree.findings
        elif not os.path.exists(path):
            raise NoduleError(f"{path}: no such file or folder. Give images, or a folder of them.")
        elif len(paths) > 1 or Path(path).suffix.lower() in IMAGE_EXTENSIONS:
            files[os.path.abspath(path)] = os.path.dirname(os.path.abspath(path))
    options = options or ReadOptions()
    if as_dataset or options.format or not files or (len(paths) == 1 and Path(paths[0], MANIFEST).is_file()):
        from nodule_data.converters.read import read_dataset

        return read_dataset(paths, replace(options, unlabelled="good"))
    try:
        root = os.path.commonpath(list(set(files.values())))
    except ValueError:
        raise NoduleError(f"{', '.join(paths)}: lie on different drives. Predict one drive at a time.") from None
    read = unseen + map_threads(partial(_sample, root), list(files), "Reading")
    samples = tuple(item for item in read if isinstance(item, Sample))
    findings = [item for item in read if isinstance(item, Finding)]
    if findings and not (options.skip_bad and samples):
        unread = counted(len(findings), "image")
        raise NoduleError(f"{unread} cannot be read. Replace each, or pass --skip-bad.", findings)
    return Dataset(samples, (), tuple(replace(finding, severity="warning") for finding in findings), sources=(root,))


def _sample(root: str, path: str) -> Sample | Finding:
    name = Path(path).relative_to(root).as_posix()
    try:
        width, height, codec, orientation, deep, _ = read_header(path)
    except NoduleError as error:
        return Finding("bad-image", "error", name, str(error).removeprefix(f"{path}: "))
    origin = Origin(root, name, "images")
    return Sample(name, path, width, height, origin, labelled=False, codec=codec, orientation=orientation, deep=deep)


def _see(predictor: Predictor, samples: Sequence[Sample], conf: float | None) -> Iterator[_Seen]:
    for sample, prediction in zip(samples, sample_predictions(predictor, samples, conf), strict=True):
        doubt = None
        if prediction.unfit:
            doubt = Finding("unfit-picture", "warning", sample.name, prediction.unfit)
        elif len(prediction.unfamiliar):
            message = "a region is unlike anything that the model has learned from. Look at it yourself."
            doubt = Finding("unfamiliar-region", "warning", sample.name, message)
        yield _Seen(prediction.instances, doubt)


def _see_on_cluster(
    model: Model, samples: Sequence[Sample], conf: float | None, device: Device, ray: str
) -> tuple[tuple[str, ...], list[_Seen]]:
    if isinstance(model, Predictor):
        raise NoduleError("A Ray cluster needs the model's path, so that each node can open it.")
    path = os.path.abspath(model.folder if isinstance(model, Run) else model)
    size = min(_JOB_IMAGES, -(-len(samples) // _MIN_JOBS))
    jobs = [samples[start : start + size] for start in range(0, len(samples), size)]
    results = list(spread(partial(_job, path, conf, device), jobs, ray, "Predicting"))
    return results[0][0], [image for _, part in results for image in part]


def _job(
    model: str, conf: float | None, device: Device, samples: Sequence[Sample]
) -> tuple[tuple[str, ...], list[_Seen]]:
    predictor = _cached_model(model, stamp_of(model), device)
    return predictor.card.classes, list(_see(predictor, samples, conf))


@lru_cache(1)
def _cached_model(model: str, stamp: Stamp | None, device: Device) -> Predictor:
    """A worker takes many jobs. The stamp tells it when the file has been replaced."""
    return open_model(model, device)
