"""cleanlab's and FiftyOne's label-error scores as flags: image, box_id (-1 for a proposed box), corners, suspicion.

Each yields one table for each of several settings, its defaults first.
"""

import os
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.frame import CORNERS
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.evaluate import evaluate

COLUMNS = ["image", "box_id", *CORNERS, "suspicion"]


def cleanlab_flags(dataset: Dataset, predictions: pd.DataFrame) -> Iterator[pd.DataFrame]:
    from cleanlab.object_detection import rank

    lows, highs = (0.5, 0.3, 0.1), (0.95, 0.7, 0.5, 0.3, 0.1)
    usable = predictions[predictions.score >= min(lows + highs)]
    labels, guesses = [], []
    for sample in dataset.samples:
        corners = np.reshape([box.xyxy for box in sample.boxes], (-1, 4))
        labels.append({"bboxes": corners, "labels": np.array([dataset.classes.index(b.label) for b in sample.boxes])})
        own, by_class = usable[usable.image == sample.name], np.empty(len(dataset.classes), object)
        for position, name in enumerate(dataset.classes):
            by_class[position] = own.loc[own.label == name, [*CORNERS, "score"]].to_numpy()
        guesses.append(by_class)
    inputs = rank._get_valid_inputs_for_compute_scores(rank.ALPHA, labels, guesses)  # the overlaps, worked out once
    placed = [rank.compute_badloc_box_scores(auxiliary_inputs=inputs, low_probability_threshold=low) for low in lows]
    named = [
        (
            rank.compute_swap_box_scores(
                auxiliary_inputs=inputs, high_probability_threshold=high, overlapping_label_check=False
            ),
            rank.compute_overlooked_box_scores(auxiliary_inputs=inputs, high_probability_threshold=high),
        )
        for high in highs
    ]
    for badloc, (swap, overlooked) in product(placed, named):
        rows = []
        for i, sample in enumerate(dataset.samples):
            quality = np.fmin(badloc[i], swap[i])
            rows += [(sample.name, b.id, *b.xyxy, 1 - q) for b, q in zip(sample.boxes, quality, strict=True)]
            proposed = zip(inputs[i]["pred_bboxes"], overlooked[i], strict=True)
            rows += [(sample.name, -1, *box, 1 - q) for box, q in proposed if not np.isnan(q)]
        yield pd.DataFrame(rows, columns=COLUMNS)


def fiftyone_flags(dataset: Dataset, predictions: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """FiftyOne takes every prediction at its word, so it gets those above the best-F1 thresholds.

    It calls a box missing only above a confidence of 0.95, so a second setting squeezes the scores into that range.
    """
    from nodule_data.review_app.database import connect

    thresholds = evaluate(dataset, predictions, "all").thresholds
    kept = predictions[predictions.score >= predictions.label.map(thresholds)]
    with connect() as connection:
        os.environ.update(FIFTYONE_DATABASE_URI=connection.uri, FIFTYONE_DO_NOT_TRACK="true")
        for scores in (kept.score, 0.951 + 0.049 * kept.score):
            flags = _mistakenness(dataset, kept.assign(score=scores))
            # Its spurious flag has no score: try it first, in the middle and last.
            for rank in (1.0, 0.5, 0.0):
                yield flags.fillna({"suspicion": rank})


def _mistakenness(dataset: Dataset, predictions: pd.DataFrame) -> pd.DataFrame:
    import fiftyone as fo
    from fiftyone.brain import compute_mistakenness

    def detection(size: tuple[int, int], label: str, xyxy: tuple, score: float | None = None) -> fo.Detection:
        box = np.array([*xyxy[:2], xyxy[2] - xyxy[0], xyxy[3] - xyxy[1]]) / (size * 2)
        return fo.Detection(label=label, bounding_box=box.tolist(), confidence=score)

    guesses = [list(predictions[predictions.image == s.name].itertuples(index=False)) for s in dataset.samples]
    samples = []
    for sample, own in zip(dataset.samples, guesses, strict=True):
        size = sample.width, sample.height
        truth = fo.Detections(detections=[detection(size, box.label, box.xyxy) for box in sample.boxes])
        found = fo.Detections(detections=[detection(size, row.label, row[2:6], row.score) for row in own])
        samples.append(fo.Sample(sample.image, truth=truth, found=found))
    loaded = fo.Dataset()
    loaded.add_samples(samples, progress=False)
    compute_mistakenness(loaded, "found", label_field="truth", progress=False)
    fields = ["truth.detections.mistakenness", "truth.detections.mistakenness_loc", "found.detections.possible_missing"]
    rows = []
    for sample, own, named, placed, missing in zip(dataset.samples, guesses, *loaded.values(fields), strict=True):
        doubts = np.fmax(np.array(named or [], float), np.array(placed or [], float))
        rows += [(sample.name, box.id, *box.xyxy, doubt) for box, doubt in zip(sample.boxes, doubts, strict=True)]
        rows += [(sample.name, -1, *row[2:6], row.score) for row, flag in zip(own, missing or [], strict=True) if flag]
    loaded.delete()
    return pd.DataFrame(rows, columns=COLUMNS)
