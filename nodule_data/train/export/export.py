"""A run as one file for the line, scored and tuned as that file before it is written."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import replace

from nodule_data.dataset.grades import GivenGrades, grades_for
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.outlines import has_outline
from nodule_data.inference.card import ModelCard
from nodule_data.inference.exported_file import parse_artefact, read_artefact
from nodule_data.inference.predictor import Predictor
from nodule_data.inference.runtimes import start
from nodule_data.inference.samples import predict_samples
from nodule_data.runs.marks import learned_marks
from nodule_data.runs.run import Run
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, check_file, write_file

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["onnx", "openvino"]

log = logging.getLogger(__name__)

MAX_DROP = 1.0  # points of mAP@0.5
_ANY_MODEL = 100  # as `max_drop`: all that a model has
_TITLES = {"map50": "mAP@0.5", "mask_map50": "mask mAP@0.5"}


@dataclass(frozen=True)
class Exported:
    """Scores are on `split`, from 0 to 1."""

    file: str
    format: str
    int8: bool
    bytes: int
    map50: float
    checkpoint_map50: float
    precision: float
    recall: float
    count_error: float  # mean, in defects a plate
    grade_accuracy: float | None  # None if every plate has the same true grade
    plates: dict[str, Any]  # as in `evaluate --json`
    card: ModelCard
    split: str = "val"  # train, for a run that held no image out
    mask_map50: float | None = None  # None without outlines in the model or in the labels
    checkpoint_mask_map50: float | None = None

    def summary(self) -> dict[str, Any]:
        """Without the card's binary parts, which only the file needs."""
        card = msgspec.to_builtins(self.card)
        del card["learned"], card["picture_check"]
        return vars(self) | {"card": card}

    def text(self) -> str:
        from nodule_data.evaluation.summary import plate_sentence

        blind = "" if self.recall else "\nThis model finds no defect in val. Do not use it on the line."
        if self.split != "val":
            blind += "\nThe run held no image out, so these figures are not a test. Label more before you trust it."
        outlines = "It gives outlines, but no label there has one to check them on.\n" * self.card.outlines
        if self.mask_map50 is not None:
            outlines = f"Mask mAP@0.5: {self.mask_map50:.3f} (the checkpoint has {self.checkpoint_mask_map50:.3f}).\n"
        thresholds = ", ".join(f"{c} {t:.2f}" for c, t in zip(self.card.classes, self.card.thresholds(), strict=True))
        return (
            f"Wrote {self.file}: {self.format}, {'INT8' if self.int8 else 'float'}, {self.bytes / 1e6:.2f} MB.\n"
            f"mAP@0.5 on {self.split}: {self.map50:.3f} (the checkpoint has {self.checkpoint_map50:.3f}).\n"
            f"{outlines}Thresholds: {thresholds}.\n"
            f"At those, on {self.split}: precision {self.precision:.3f}, recall {self.recall:.3f}.\n"
            f"{plate_sentence(self.plates)}{blind}"
        )


def export(
    run: StrPath | Run,
    out: StrPath,
    format: Format | None = None,
    *,
    int8: bool = False,
    max_drop: float = MAX_DROP,
    recall: float | None = None,
    grades: GivenGrades = None,
    overwrite: bool = False,
) -> Exported:
    """Write `out` unless it loses more than `max_drop` points of mAP@0.5 on val, in boxes or masks, or finds nothing.

    With no `format`, a name that ends in .onnx gives ONNX and any other gives OpenVINO.
    """
    extras.require("train")
    extras.require("inspect")
    format = format or ("onnx" if Path(out).suffix.lower() == ".onnx" else "openvino")
    if format not in ("onnx", "openvino"):
        raise NoduleError(f"No export format is named {format!r}. There are: onnx, openvino.")
    run = run if isinstance(run, Run) else Run.open(run)
    check_file(out, overwrite, "an exported model", _is_export)
    from nodule_data.evaluation.evaluate import evaluate
    from nodule_data.train.checkpoint import load_network
    from nodule_data.train.export.graphs import convert, trace, with_large_tiles
    from nodule_data.train.export.int8 import calibration_inputs
    from nodule_data.train.torch_predictor import torch_forward

    network, card = load_network(run)
    card = replace(card, grades=grades_for(grades, card.grades, card.classes))
    split = run.dataset.tuning_split
    checkpoint, val = Predictor(card, torch_forward(network)), run.dataset.subset(split)
    if not val.box_count:
        raise NoduleError(f"{run.folder}: its val split has no defects to check an export on. Train with one that has.")
    log.info("Scoring the checkpoint on %d %s images.", len(val.samples), split)
    before = _scores(val, card, predict_samples(checkpoint, val.samples))

    inputs = calibration_inputs(card, run.dataset.subset("train").samples) if int8 else None
    graph = trace(network, card)
    attempts = _attempts(with_large_tiles(card, graph), card, int8)
    for card, float_ends in attempts:
        if inputs:
            ends = ", with the first and last layers in float" if float_ends else ""
            log.info("Calibrating INT8 on %d inputs from train%s.", len(inputs), ends)
        pack = convert(graph, format, inputs, float_ends)
        predictions = predict_samples(start(parse_artefact(pack(card), out), out, "cpu"), val.samples)
        after = _scores(val, card, predictions)
        for name in after:
            log.info("The exported file scores %.3f %s, the checkpoint %.3f.", after[name], _TITLES[name], before[name])
        drop, worst = max((100 * (before[name] - after[name]), name) for name in after)
        if drop <= min(max_drop, MAX_DROP):
            break
    if drop > max_drop:
        raise NoduleError(
            f"{out}: not written. It scores {after[worst]:.3f} {_TITLES[worst]} on val, {drop:.1f} points below the "
            f"checkpoint's {before[worst]:.3f}. "
            f"{'Leave out --int8, or pass' if int8 else 'Pass'} --max-drop {int(drop) + 1} to accept it."
        )

    summary = evaluate(val, predictions, split=split, recall=recall, grades=card.grades).summary()
    if not summary["tp"] and max_drop < _ANY_MODEL:
        raise NoduleError(
            f"{out}: not written. The model finds none of the {summary['fn']:,} defects in val, so it would pass bad "
            f"plates. Train for longer or with more labels. To write it only for a trial, pass --max-drop {_ANY_MODEL}."
        )
    thresholds = summary["thresholds"]
    scores = {f"{split}_{name}": round(score, 4) for name, score in after.items()}
    scores |= {f"checkpoint_{split}_{name}": round(score, 4) for name, score in before.items()}
    card = replace(
        card,
        conf=min(thresholds.values()),
        class_conf=thresholds,
        learned=learned_marks(run),
        about={**card.about, "run": run.folder.name, "data": run.record.fingerprint, "int8": int8, **scores},
    )
    card = card if card.picture_check else _with_late_picture_check(card, run)
    data = pack(card)
    write_file(out, data)
    figures = {name: summary[name] for name in ("precision", "recall", "plates")}
    figures |= {name: summary["plates"][name] for name in ("count_error", "grade_accuracy")}
    figures |= after | {f"checkpoint_{name}": score for name, score in before.items()}
    return Exported(str(out), format, int8, len(data), **figures, card=card, split=split)


def _attempts(with_large_tiles: ModelCard, as_trained: ModelCard, int8: bool) -> list[tuple[ModelCard, bool]]:
    """From the fastest file to the truest: its card, and whether its first and last layers stay in float."""
    cards = [with_large_tiles, as_trained] if with_large_tiles != as_trained else [as_trained]
    return [(card, float_ends) for card in cards for float_ends in ((False, True) if int8 else (False,))]


def _scores(val: Dataset, card: ModelCard, predictions: "pd.DataFrame") -> dict[str, float]:
    """What an export must keep, by the names in `_TITLES`."""
    from nodule_data.evaluation.metrics import quick_ap
    from nodule_data.evaluation.outlines import quick_mask_ap

    scores = {"map50": quick_ap(val, predictions)[0]}
    if card.outlines and any(has_outline(box) and not box.crowd for sample in val.samples for box in sample.boxes):
        scores["mask_map50"] = quick_mask_ap(val, predictions)[0]
    return scores


def _with_late_picture_check(card: ModelCard, run: Run) -> ModelCard:
    """For a run that was trained without one."""
    from nodule_data.train.picture.fit import with_picture_check

    if all(Path(sample.image).exists() for sample in run.dataset.subset("train").samples):
        return with_picture_check(card, run.dataset)
    log.warning("%s: its training images are gone, so the file will not notice a blurred or dim picture.", run.folder)
    return card


def _is_export(path: Path) -> bool:
    try:
        read_artefact(path)
    except NoduleError:
        return False
    return True
