"""A run as one file for the line, scored and tuned as that file before it is written."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from nodule_data.dataset.grades import GivenGrades, grades_for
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

Format = Literal["onnx", "openvino"]

log = logging.getLogger(__name__)

MAX_DROP = 1.0  # points of mAP@0.5
_ANY_MODEL = 100  # as `max_drop`: all that a model has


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

    def summary(self) -> dict[str, Any]:
        """Without the card's binary parts, which only the file needs."""
        card = msgspec.to_builtins(self.card)
        del card["learned"], card["picture_check"]
        return vars(self) | {"card": card}

    def text(self) -> str:
        from nodule_data.evaluation.summary import plate_sentence

        blind = "" if self.recall else "\nThis model finds no defect in val. Do not use it on the line."
        if self.split != "val":
            blind += "\nThe run held no image out, so these figures are no test. Label more before you trust it."
        thresholds = ", ".join(f"{c} {t:.2f}" for c, t in zip(self.card.classes, self.card.thresholds(), strict=True))
        return (
            f"Wrote {self.file}: {self.format}, {'INT8' if self.int8 else 'float'}, {self.bytes / 1e6:.2f} MB.\n"
            f"mAP@0.5 on {self.split}: {self.map50:.3f} (the checkpoint has {self.checkpoint_map50:.3f}).\n"
            f"Thresholds: {thresholds}.\n"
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
    """Write `out` unless it loses more than `max_drop` points of mAP@0.5 on val, or finds nothing there.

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
    from nodule_data.evaluation.metrics import quick_ap
    from nodule_data.train.checkpoint import load_network
    from nodule_data.train.export.graphs import convert, trace
    from nodule_data.train.export.int8 import calibration_inputs
    from nodule_data.train.torch_predictor import torch_forward

    network, card = load_network(run)
    card = replace(card, grades=grades_for(grades, card.grades, card.classes))
    split = run.dataset.tuning_split
    checkpoint, val = Predictor(card, torch_forward(network)), run.dataset.subset(split)
    if not val.box_count:
        raise NoduleError(f"{run.folder}: its val split has no defects to check an export on. Train with one that has.")
    log.info("Scoring the checkpoint on %d %s images.", len(val.samples), split)
    before = quick_ap(val, predict_samples(checkpoint, val.samples))[0]

    inputs = calibration_inputs(card, run.dataset.subset("train").samples) if int8 else None
    graph = trace(network, card)
    for float_ends in (False, True) if int8 else (False,):
        if inputs:
            ends = ", with the first and last layers in float" if float_ends else ""
            log.info("Calibrating INT8 on %d inputs from train%s.", len(inputs), ends)
        pack = convert(graph, format, inputs, float_ends)
        predictions = predict_samples(start(parse_artefact(pack(card), out), out, "cpu"), val.samples)
        after = quick_ap(val, predictions)[0]
        log.info("The exported file scores %.3f mAP@0.5, the checkpoint %.3f.", after, before)
        if (drop := 100 * (before - after)) <= min(max_drop, MAX_DROP):
            break
    if drop > max_drop:
        raise NoduleError(
            f"{out}: not written. It scores {after:.3f} mAP@0.5 on val, {drop:.1f} points below the checkpoint's "
            f"{before:.3f}. {'Leave out --int8, or pass' if int8 else 'Pass'} --max-drop {int(drop) + 1} to accept it."
        )

    summary = evaluate(val, predictions, split=split, recall=recall, grades=card.grades).summary()
    if not summary["tp"] and max_drop < _ANY_MODEL:
        raise NoduleError(
            f"{out}: not written. The model finds none of the {summary['fn']:,} defects in val, so it would pass bad "
            f"plates. Train for longer or with more labels. To write it only for a trial, pass --max-drop {_ANY_MODEL}."
        )
    thresholds = summary["thresholds"]
    scores = {f"{split}_map50": round(after, 4), f"checkpoint_{split}_map50": round(before, 4)}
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
    return Exported(str(out), format, int8, len(data), after, before, **figures, card=card, split=split)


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
