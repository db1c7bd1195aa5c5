"""Suspect labels: the ranked table, and its place in a run."""

from typing import Any

import numpy as np
import pandas as pd

from nodule_data.converters.predictions.arrays import box_ids, truth_boxes
from nodule_data.converters.predictions.frame import CORNERS, from_frame
from nodule_data.dataset.model import Dataset
from nodule_data.evaluation.suspects.evidence import distinct_objects
from nodule_data.evaluation.suspects.suspicion import KINDS, weigh_labels
from nodule_data.evaluation.tables import named
from nodule_data.runs.run import Run
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.plurals import counted

LIKELY = 0.5
LISTED = 0.02  # less suspicion than this is left out of the table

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
}
_EXAMPLES = 10


class _Ranking(records.Record, tag="suspects"):
    """`suspects.json`."""

    columns: dict[str, list[Any]]


def rank_suspects(dataset: Dataset, predictions: pd.DataFrame, listed: float = LISTED) -> pd.DataFrame:
    """Likely label errors, the strongest first. The model must not have trained on the images that it predicted."""
    predicted, classes = from_frame(predictions, dataset)
    labelled = np.array([sample.labelled for sample in dataset.samples], bool)
    truth, predicted = truth_boxes(dataset.samples, classes), predicted[labelled[predicted.image]].ranked()
    predicted = distinct_objects(predicted, len(truth), len(dataset.samples))
    sides = np.reshape([(sample.width, sample.height) for sample in dataset.samples], (-1, 2))
    kind, suspicion, label, guess = weigh_labels(truth, predicted, sides, len(classes))
    order = np.argsort(-suspicion, kind="stable")[: (suspicion >= listed).sum()]
    kind, suspicion, label, guess = kind[order], suspicion[order], label[order], guess[order]

    def either(of_labels: np.ndarray, of_guesses: np.ndarray) -> np.ndarray:
        return np.concatenate([of_labels, of_guesses])[np.where(label >= 0, label, len(truth) + guess)]

    image = either(truth.image, predicted.image)
    suggestion = np.vstack([np.column_stack([predicted.xyxy, predicted.score]), np.full(5, np.nan)])[guess]
    limits = np.tile(sides[image], 2)
    suggestion[:, :4] = suggestion[:, :4].clip(0, limits)
    columns = (
        named([sample.name for sample in dataset.samples], image),
        named([sample.split for sample in dataset.samples], image),
        named(list(KINDS), kind),
        suspicion,
        suspicion >= LIKELY,
        np.append(box_ids(dataset.samples), -1)[label],
        named(classes, either(truth.label, predicted.label)),
        *either(truth.xyxy, predicted.xyxy).clip(0, limits).T,
        named([*classes, ""], np.append(predicted.label, len(classes))[guess]),
        *suggestion.T,
    )
    return pd.DataFrame(dict(zip(_TYPES, columns, strict=True)))


def save_suspects(run: Run, suspects: pd.DataFrame) -> None:
    records.save(run.folder / "suspects.json", _Ranking(suspects.to_dict("list")), indent=False)


def load_suspects(run: Run) -> pd.DataFrame | None:
    """The run's ranking, or None if `suspects` has not made one."""
    path = run.folder / "suspects.json"
    if not path.is_file():
        return None
    try:
        return pd.DataFrame(records.load(path, _Ranking).columns).astype(_TYPES)
    except (KeyError, TypeError, ValueError) as error:
        raise NoduleError(f"{path}: is damaged ({error}). Make it again with `nodule-data suspects`.") from error


def summarise_suspects(suspects: pd.DataFrame) -> dict[str, Any]:
    """What `suspects --json` prints."""
    likely = suspects[suspects.likely]
    return {
        "likely": len(likely),
        "kinds": {kind: int((likely.kind == kind).sum()) for kind in KINDS},
        "suspects": likely.drop(columns="likely").to_dict("records"),
    }


def describe_suspects(suspects: pd.DataFrame) -> str:
    likely = suspects[suspects.likely]
    if likely.empty:
        return "No label is likely to be wrong."
    counts = ", ".join(f"{(likely.kind == kind).sum():,} {title.lower()}" for kind, title in KINDS.items())
    examples = [
        f"  {row.suspicion:.2f}  {row.image}: {KINDS[row.kind].lower()}, {row.label} at {row.x0:.0f},{row.y0:.0f}"
        for row in likely[:_EXAMPLES].itertuples()
    ]
    ending = "They are in the run's report.html. Judge them with `review` or `annotate`."
    return "\n".join([f"{counted(len(likely), 'likely label error')}: {counts}.", *examples, ending])
