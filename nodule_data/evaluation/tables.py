"""An evaluation's tables, for people to read and filter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import box_ids
from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.dataset.grades import GRADES
from nodule_data.dataset.model import IGNORED, Dataset
from nodule_data.evaluation.causes import CAUSES, OUTCOMES, Verdicts
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.plates import Plates


def named(names: Sequence[str], positions: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(list(names), "str")[positions]


def box_frame(dataset: Dataset, matching: Matching, verdicts: tuple[Verdicts, Verdicts]) -> pd.DataFrame:
    samples, (labels, guesses) = dataset.samples, verdicts
    truth, predicted = matching.truth, matching.predicted
    sample = np.append(truth.image, predicted.image)
    return pd.DataFrame(
        {
            "image": named([s.name for s in samples], sample),
            "sample": sample,
            "kind": named(("truth", "prediction"), np.repeat([0, 1], [len(truth), len(predicted)])),
            "label": named((*dataset.classes, IGNORED), np.append(truth.label, predicted.label)),
            **dict(zip(CORNERS, np.vstack([truth.xyxy, predicted.xyxy]).T, strict=True)),
            "score": np.append(truth.score, predicted.score),
            "box_id": np.append(box_ids(samples), np.full(len(predicted), -1)),
            "outcome": named(OUTCOMES, np.append(labels.outcome, guesses.outcome)),
            "cause": named(CAUSES, np.append(labels.cause, guesses.cause)),
            "partner": np.append(np.where(labels.partner < 0, -1, labels.partner + len(truth)), guesses.partner),
            "iou": np.append(labels.iou, guesses.iou),
        }
    )


def image_frame(dataset: Dataset, plates: Plates) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "image": [sample.name for sample in dataset.samples],
            "truths": plates.truths,
            "predicted": plates.predicted,
            "tp": plates.tp.sum(1),
            "fp": plates.fp.sum(1),
            "fn": plates.fn.sum(1),
            "count_error": plates.predicted - plates.truths,
            "true_grade": named(GRADES, plates.true_grades),
            "grade": named(GRADES, plates.predicted_grades),
        }
    )


def confusion_frame(matching: Matching, plates: Plates, verdicts: tuple[Verdicts, Verdicts]) -> pd.DataFrame:
    """The diagonal is tp; the rest of a row is that class's fn, and the rest of a column its fp."""
    labels, guesses = verdicts
    misnamed = np.flatnonzero(labels.because("wrong_class"))
    partner = labels.partner[misnamed]
    misnamed = misnamed[guesses.because("wrong_class")[partner] & (guesses.partner[partner] == misnamed)]
    table = np.zeros((matching.classes + 1,) * 2, int)
    np.add.at(table, (matching.truth.label[misnamed], matching.predicted.label[labels.partner[misnamed]]), 1)
    table[:-1, -1] = plates.fn.sum(0) - table[:-1].sum(1)
    table[-1, :-1] = plates.fp.sum(0) - table[:, :-1].sum(0)
    table += np.diag(np.append(plates.tp.sum(0), 0))
    names = [*plates.classes, "(background)"]
    return pd.DataFrame(table, pd.Index(names, name="labelled"), names)
