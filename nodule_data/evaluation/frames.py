"""An evaluation's tables, for people to read and filter."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nodule_data.evaluation.arrays import box_ids
from nodule_data.evaluation.causes import CAUSES, OUTCOMES
from nodule_data.evaluation.grading import GRADES
from nodule_data.evaluation.predictions import CORNERS

if TYPE_CHECKING:
    from nodule_data.evaluation.scoring import Evaluation


def named(names: "tuple[str, ...] | list[str]", positions: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(list(names), "str")[positions]


def box_frame(evaluation: "Evaluation") -> pd.DataFrame:
    samples, (labels, guesses) = evaluation.dataset.samples, evaluation.verdicts
    truth, predicted = evaluation.matching.truth, evaluation.matching.predicted
    sample = np.append(truth.image, predicted.image)
    return pd.DataFrame(
        {
            "image": named([s.name for s in samples], sample),
            "sample": sample,
            "kind": named(("truth", "prediction"), np.repeat([0, 1], [len(truth), len(predicted)])),
            "label": named(evaluation.dataset.classes, np.append(truth.label, predicted.label)),
            **dict(zip(CORNERS, np.vstack([truth.xyxy, predicted.xyxy]).T, strict=True)),
            "score": np.append(truth.score, predicted.score),
            "box_id": np.append(box_ids(samples), np.full(len(predicted), -1)),
            "outcome": named(OUTCOMES, np.append(labels.outcome, guesses.outcome)),
            "cause": named(CAUSES, np.append(labels.cause, guesses.cause)),
            "partner": np.append(np.where(labels.partner < 0, -1, labels.partner + len(truth)), guesses.partner),
            "iou": np.append(labels.iou, guesses.iou),
        }
    )


def image_frame(evaluation: "Evaluation") -> pd.DataFrame:
    plates = evaluation.plates
    return pd.DataFrame(
        {
            "image": [sample.name for sample in evaluation.dataset.samples],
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


def confusion_frame(evaluation: "Evaluation") -> pd.DataFrame:
    """The diagonal is tp; the rest of a row is that class's fn, and the rest of a column its fp."""
    matching, plates, labels = evaluation.matching, evaluation.plates, evaluation.verdicts[0]
    misnamed = labels.because("wrong_class")
    table = np.zeros((matching.classes + 1,) * 2, int)
    np.add.at(table, (matching.truth.label[misnamed], matching.predicted.label[labels.partner[misnamed]]), 1)
    table[:-1, -1] = plates.fn.sum(0) - table[:-1].sum(1)
    table[-1, :-1] = plates.fp.sum(0) - table[:, :-1].sum(0)
    table += np.diag(np.append(plates.tp.sum(0), 0))
    names = [*evaluation.dataset.classes, "(background)"]
    return pd.DataFrame(table, pd.Index(names, name="labelled"), names)
