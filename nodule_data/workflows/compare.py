"""`compare`: runs on their own test images, or any models on one dataset."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.converters.predictions.names import listed
from nodule_data.dataset.grades import GivenGrades, default_grades, grades_for
from nodule_data.dataset.model import UNSPLIT, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.evaluation.compare import Comparison, compare_evaluations
from nodule_data.evaluation.evaluate import check_settings, default_split, evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.gate import MARGIN
from nodule_data.runs.marks import learned_marks, marked_images
from nodule_data.runs.run import Run, is_run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.progress import track

if TYPE_CHECKING:
    from nodule_data.inference.predictor import Predictor


@dataclass(frozen=True)
class _Settings:
    split: str | None
    conf: float | Mapping[str, float] | None
    iou: float
    recall: float | None
    options: ReadOptions | None
    grades: GivenGrades


@dataclass(frozen=True)
class _Model:
    name: str
    predictor: "Predictor"
    learned: bytes  # see `runs.marks`
    run: Run | None = None


def compare(
    sources: Sequence[StrPath | Run | Evaluation],
    split: str | None = None,
    conf: float | Mapping[str, float] | None = None,
    iou: float = 0.5,
    recall: float | None = None,
    *,
    data: StrPath | Dataset | None = None,
    options: ReadOptions | None = None,
    grades: GivenGrades = None,
    margin: float = MARGIN,
) -> Comparison:
    """Compare runs or evaluations with the first. With `data`, compare runs, exported files and results files on it.

    On `data`, a model has its stored thresholds, and images that any of the models learned from are left out.
    """
    if isinstance(sources, str | os.PathLike) or len(sources) < 2:
        raise NoduleError("Give two or more runs to compare. The first is the baseline.")
    if not 0 <= margin < 1:
        raise NoduleError(f"--margin {margin:g}: give a share from 0 to below 1, such as 0.05.")
    check_settings(conf, iou, recall)
    settings = _Settings(split, conf, iou, recall, options, grades)
    if data is None:
        return compare_evaluations([_as_stored(source, settings) for source in sources], margin, (), _repeats(sources))
    models = [source for source in sources if not isinstance(source, Evaluation)]
    if len(models) < len(sources):
        raise NoduleError("An evaluation has its own data. With `data`, give runs, exported files or results files.")
    return _on_data(models, data, settings, margin)


def _repeats(sources: Sequence[StrPath | Run | Evaluation]) -> list[int]:
    """The positions at which the first run or model file is given again. A results file does not tell its model."""
    paths = [
        None if isinstance(s, Evaluation) or _is_results(s) else Path(s.folder if isinstance(s, Run) else s).resolve()
        for s in sources
    ]
    return [place for place, path in enumerate(paths) if place and path and path == paths[0]]


def _as_stored(source: StrPath | Run | Evaluation, settings: _Settings) -> Evaluation:
    if isinstance(source, Evaluation):
        return replace(source, grades=grades_for(settings.grades, source.grades, source.dataset.classes))
    if not isinstance(source, Run) and Path(source).exists() and not is_run(source):
        raise NoduleError(f"{source}: is not a run. For exported files and results files, give --data DATA.")
    return evaluate(source, None, settings.split, settings.conf, settings.iou, settings.recall, grades=settings.grades)


def _is_results(source: StrPath | Run) -> bool:
    if isinstance(source, Run) or is_run(source):
        return False
    return Path(source).is_dir() or Path(source).suffix.lower() in (".json", ".txt")


def _on_data(
    sources: Sequence[StrPath | Run], data: StrPath | Dataset, settings: _Settings, margin: float
) -> Comparison:
    from nodule_data.converters.read import read_dataset

    models = {place: _open(source) for place, source in enumerate(sources) if not _is_results(source)}
    options = msgspec.structs.replace(settings.options or ReadOptions(), need_images=bool(models))
    dataset = read_dataset(data, options)
    if models:
        settings = replace(settings, split=settings.split or default_split(list(dataset.splits)))
    # A results file has no grades of its own, so it takes those of the first model.
    rule = next((model.predictor.card.grades for model in models.values()), default_grades(dataset))
    classes = (*dataset.classes, *(name for model in models.values() for name in model.predictor.card.classes))
    learned = marked_images(b"".join(model.learned for model in models.values()), dataset)
    learned |= _saved_anew([model.run for model in models.values() if model.run], dataset, learned, settings.split)

    evaluations, held = [], {}
    for place, source in enumerate(sources):
        if isinstance(source, Run) or place in models:
            evaluation, held[place] = _score(models[place], dataset, learned, settings)
        else:
            evaluation = evaluate(
                dataset, source, settings.split, settings.conf, settings.iou, settings.recall, options
            )
            evaluation = replace(evaluation, grades=grades_for(settings.grades, rule, classes)).without(learned)
        evaluations.append(evaluation)
    doubts = [
        f"The picture check of {evaluations[place].name} stops {share:.0%} of these images. The figures leave "
        "that out: see why with `inspect`."
        for place, share in held.items()
        if place and share > held.get(0, 0) + margin
    ]
    return compare_evaluations(evaluations, margin, doubts, _repeats(sources))


def _saved_anew(runs: Sequence[Run], dataset: Dataset, learned: set[str], split: str | None) -> set[str]:
    """The images in `split` that a run has learned from in another file. `learned` are known already."""
    from nodule_data.curation.split.lookalikes import learned_copies

    samples = [sample for sample in dataset.samples if split in (sample.split, UNSPLIT) and sample.name not in learned]
    return learned_copies(runs, samples, dataset.intensity)


def _open(source: StrPath | Run) -> _Model:
    from nodule_data.workflows.models import open_model

    if isinstance(source, Run) or is_run(source):
        run = source if isinstance(source, Run) else Run.open(source)
        return _Model(run.folder.name, open_model(run), learned_marks(run), run)
    predictor = open_model(source)
    return _Model(Path(source).name, predictor, predictor.card.learned)


def _score(model: _Model, dataset: Dataset, learned: set[str], settings: _Settings) -> tuple[Evaluation, float]:
    """The evaluation, and the share of the images that the picture check would keep from passing."""
    from nodule_data.inference.candidates import SCORING_CONF
    from nodule_data.inference.samples import sample_predictions

    card, name = model.predictor.card, model.name
    wanted = {settings.split, *(["val"] if settings.recall else [])}
    samples = [s for s in dataset.samples if (UNSPLIT in wanted or s.split in wanted) and s.name not in learned]
    found, held = [], 0
    predictions = sample_predictions(model.predictor, samples, SCORING_CONF)
    for prediction in track(predictions, "Predicting", len(samples)):
        found.append(prediction.instances)
        held += bool(prediction.unfit or len(prediction.unfamiliar))
    frame = predictions_frame([sample.name for sample in samples], card.classes, found)

    classes = tuple(dict.fromkeys((*dataset.classes, *card.classes)))
    stored = dict.fromkeys(classes, card.conf) | card.class_conf
    conf = stored if settings.conf is None and settings.recall is None else settings.conf
    grades = grades_for(settings.grades, card.grades, classes)
    dataset = msgspec.structs.replace(dataset, classes=classes)
    evaluation = evaluate(dataset, frame, settings.split, conf, settings.iou, settings.recall, grades=grades)
    cautions = list(evaluation.cautions)
    if unknown := [label for label in classes if label not in card.classes]:
        cautions.append(f"{name} does not know these classes of the data: {listed(unknown)}. --rename maps names.")
    if not model.learned:
        cautions.append(f"{name} does not say which images it learned from. Make sure that none is in the data.")
    evaluation = replace(evaluation, name=name, run=model.run, cautions=tuple(cautions))
    return evaluation.without(learned), held / max(len(samples), 1)
