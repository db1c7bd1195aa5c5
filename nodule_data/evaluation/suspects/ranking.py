"""Suspect labels: the ranked table, and its place in a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import Boxes, box_ids, join, truth_boxes
from nodule_data.converters.predictions.frame import CORNERS, from_frame
from nodule_data.converters.predictions.segmentations import Segmentation, to_outline
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.evaluation.suspects.doubts import (
    BADLY_PLACED,
    KINDS,
    LIKELY,
    MISSING,
    NO_PATTERN,
    SHIFTED_LOT,
    UNLABELLED_CLASS,
    doubts,
    overrule,
)
from nodule_data.evaluation.suspects.evidence import Seen, gather, stronger_predictions
from nodule_data.evaluation.suspects.lots import lot_name, lot_orders
from nodule_data.evaluation.suspects.merged_labels import merged_labels
from nodule_data.evaluation.suspects.shifted_lots import find_shifted_lots, moved_back
from nodule_data.evaluation.suspects.suspicion import weigh_labels
from nodule_data.evaluation.suspects.trust import trust_in
from nodule_data.evaluation.suspects.unlabelled_classes import find_unlabelled_classes, lone_sightings
from nodule_data.evaluation.tables import named
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.findings import NoduleError

LISTED = 0.02  # less suspicion than this is left out of the table

_SHIFTED = 0.99  # the suspicion of each label of a shifted lot
_SUGGESTED = [f"s{corner}" for corner in CORNERS]
_TYPES = {
    **dict.fromkeys(("image", "split", "kind"), "str"),
    "suspicion": "float",
    "likely": "bool",
    "box_id": "int",
    "label": "str",
    **dict.fromkeys(CORNERS, "float"),
    "suggested_label": "str",
    **dict.fromkeys((*_SUGGESTED, "score"), "float"),
    **dict.fromkeys(("pattern", "lot"), "str"),
    **dict.fromkeys(("dx", "dy"), "float"),
    "suggested_outline": "object",
}


class _Ranking(records.Record, tag="suspects"):
    """`suspects.json`."""

    columns: dict[str, list[Any]]


def rank_suspects(dataset: Dataset, predictions: pd.DataFrame, listed: float = LISTED) -> pd.DataFrame:
    """Likely label errors, the strongest first. The model must not have trained on the images that it predicted."""
    predicted, classes = from_frame(predictions, dataset)
    labelled = np.array([sample.labelled for sample in dataset.samples], bool)
    samples = [sample for sample in dataset.samples if sample.labelled]
    truth, predicted = truth_boxes(samples, classes), predicted.on_images(labelled).ranked()
    if not len(truth) or not len(predicted):
        return pd.DataFrame(columns=list(_TYPES)).astype(_TYPES)
    rows, suggested = _doubts(
        samples, truth, stronger_predictions(predicted, len(truth), _sides(samples)), len(classes)
    )
    rows = rows[rows.suspicion >= listed].sort_values("suspicion", ascending=False, kind="stable")
    return _table(rows, samples, classes, truth, suggested)


def _sides(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([(sample.width, sample.height) for sample in samples])


def _doubts(samples: Sequence[Sample], truth: Boxes, seen: Seen, classes: int) -> tuple[pd.DataFrame, Boxes]:
    """The rows, and the boxes that they suggest.

    Lots come first. A mistake that a whole lot shares would pass for normal with what is learned from the labels.
    """
    objects, sides, orders = seen.objects, seen.sides, lot_orders(samples)
    of_lots = []
    for images, offset in find_shifted_lots(truth, objects, sides, orders):
        truth, moved = moved_back(truth, images, offset, sides)
        lot = {"pattern": SHIFTED_LOT, "lot": lot_name(samples, images), "dx": offset[0], "dy": offset[1]}
        of_lots.append(doubts(BADLY_PLACED, _SHIFTED, moved, len(objects) + moved, **lot))
    trust = trust_in(objects, truth)
    for images, guesses in find_unlabelled_classes(truth, objects, trust, orders):
        lot = {"pattern": UNLABELLED_CLASS, "lot": lot_name(samples, images)}
        of_lots.append(doubts(MISSING, trust.chance[guesses], -1, guesses, **lot))
    evidence = gather(truth, seen)
    rows = weigh_labels(truth, seen, evidence, classes)
    merged = merged_labels(truth, objects, evidence, trust, rows[rows.label >= 0].set_index("label").suspicion)
    for better in (lone_sightings(truth, objects, trust, rows), merged, *of_lots):
        rows = overrule(rows, better)
    return rows, join([objects, truth])


def _table(
    rows: pd.DataFrame, samples: Sequence[Sample], classes: tuple[str, ...], truth: Boxes, suggested: Boxes
) -> pd.DataFrame:
    label, guess = rows.label.to_numpy(), rows.guess.to_numpy()
    shown = join([truth, suggested])[np.where(label >= 0, label, len(truth) + guess)]
    limits = np.tile(_sides(samples)[shown.image], 2)
    suggestion = np.vstack([np.column_stack([suggested.xyxy, suggested.score]), np.full(5, np.nan)])[guess]
    segmentations = [*suggested.segmentations, None]
    columns = (
        named([sample.name for sample in samples], shown.image),
        named([sample.split for sample in samples], shown.image),
        named(list(KINDS), rows.kind.to_numpy()),
        rows.suspicion.to_numpy(),
        rows.suspicion.to_numpy() >= LIKELY,
        np.append(box_ids(samples), -1)[label],
        named(classes, shown.label),
        *shown.xyxy.clip(0, limits).T,
        named([*classes, ""], np.append(suggested.label, len(classes))[guess]),
        *suggestion[:, :4].clip(0, limits).T,
        suggestion[:, 4],
        *(rows[name].array for name in NO_PATTERN),
        pd.Series([_polygons(segmentations[row]) for row in guess], dtype=object),
    )
    return pd.DataFrame(dict(zip(_TYPES, columns, strict=True)))


def _polygons(segmentation: Segmentation | None) -> list[list[float]] | None:
    return [ring.astype(float).round(2).ravel().tolist() for ring in to_outline(segmentation)] or None


def save_suspects(run: Run, suspects: pd.DataFrame) -> None:
    records.save(run.folder / "suspects.json", _Ranking(suspects.to_dict("list")), indent=False)


def load_suspects(run: Run) -> pd.DataFrame | None:
    """The run's ranking, or None if `suspects` has not made one."""
    path = run.folder / "suspects.json"
    if not path.is_file():
        return None
    try:
        columns = NO_PATTERN | {"suggested_outline": None} | records.load(path, _Ranking).columns
        return pd.DataFrame(columns)[list(_TYPES)].astype(_TYPES)
    except (KeyError, TypeError, ValueError) as error:
        raise NoduleError(f"{path}: is damaged ({error}). Make it again with `nodule-data suspects`.") from error
