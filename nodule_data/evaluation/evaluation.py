"""One model on one set of images. Each figure is worked out when first asked for."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from nodule_data.converters.predictions.names import listed
from nodule_data.dataset.grades import Grades
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.outlines import has_outline
from nodule_data.evaluation import advice, bootstrap, causes, slices
from nodule_data.evaluation.causes import FN, TP, Verdicts
from nodule_data.evaluation.fitness import fitness
from nodule_data.evaluation.intervals import Figure
from nodule_data.evaluation.matching import Matching
from nodule_data.evaluation.metrics import SIZES, CocoFigures, coco_figures
from nodule_data.evaluation.plates import LineGrades, Plates, count_plates, share
from nodule_data.evaluation.thresholds import OperatingPoint, choose_point
from nodule_data.evaluation.titles import OUTLINE_METRICS, split_title
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.plurals import counted

if TYPE_CHECKING:
    import pandas as pd

    from nodule_data.evaluation.outlines import OutlineScores


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    name: str
    dataset: Dataset  # the images scored; its classes include those that only the predictions name
    split: str
    matching: Matching
    point: OperatingPoint
    grades: Grades
    run: Run | None = None
    cautions: tuple[str, ...] = ()  # about the images scored
    left_out: frozenset[str] = frozenset()  # the names of images that a model has learned from
    predicted_splits: tuple[str, ...] = ()  # scored or not
    line: LineGrades | None = None  # of these images, at these thresholds. It takes the place of `grades`

    def __repr__(self) -> str:
        return f"Evaluation({self.name!r}, {self.split!r}, {len(self.dataset.samples)} images)"

    def without(self, learned: Collection[str]) -> "Evaluation":
        """The same, less the images of these names: a score on what a model has learned from is no test."""
        samples, matching = self.dataset.samples, self.matching
        kept = np.array([sample.name not in learned for sample in samples])
        if kept.all():
            return self
        if not kept.any():
            which = f"all {len(samples):,} images were" if len(samples) > 1 else "its only image was"
            raise NoduleError(
                f"{self.name} cannot be tested on {split_title(self.split)}: {which} used in training a "
                "model that is scored. Give images that it has not learned from."
            )
        return replace(
            self,
            dataset=structs.replace(self.dataset, samples=tuple(compress(samples, kept))),
            matching=replace(
                matching, truth=matching.truth.on_images(kept), predicted=matching.predicted.on_images(kept)
            ),
            left_out=self.left_out | {sample.name for sample in compress(samples, ~kept)},
        )

    @property
    def notes(self) -> list[str]:
        """Cautions about the images, the thresholds and the outlines."""
        names = sorted(self.left_out)
        learned = [f"Left out, since a model learned from them: {counted(len(names), 'image')} ({listed(names)})."]
        return [*(learned if names else ()), *self.cautions, *self.point.notes, *self._outline_notes]

    @cached_property
    def _outline_notes(self) -> list[str]:
        if self.outlines:
            return self.outlines.notes()
        if self.matching.predicted.segmentation is not None:
            return ["Only boxes are scored: the predictions have outlines, but no label that is scored has one."]
        drawn = (box for sample in self.dataset.samples for box in sample.boxes if box.shapes)
        if len(self.matching.predicted) and any(map(has_outline, drawn)):
            return ["Only boxes are scored: the labels have outlines, but the predictions have none."]
        return []

    @property
    def is_test(self) -> bool:
        """Whether neither the model nor its thresholds were fitted to these images, as far as is known."""
        return not {"train", "val", self.point.chosen_on} & {self.split, *self.dataset.splits}

    @property
    def iou(self) -> float:
        return self.matching.iou

    @property
    def thresholds(self) -> dict[str, float]:
        return self.point.thresholds

    @cached_property
    def coco(self) -> CocoFigures:
        return coco_figures(self.matching.truth, self.matching.predicted, self.dataset.samples, self.matching.classes)

    @cached_property
    def outlines(self) -> "OutlineScores | None":
        """None unless both the labels and the predictions have outlines."""
        if self.matching.predicted.segmentation is None:
            return None
        from nodule_data.evaluation.outlines import OutlineScores, match_outlines

        kept = self.matching.kept(np.array(list(self.thresholds.values())))
        masks = match_outlines(self.matching, self.dataset.samples)
        return OutlineScores(self.dataset, self.matching, masks, kept) if masks else None

    @cached_property
    def verdicts(self) -> tuple[Verdicts, Verdicts]:
        """For the truths, and for the predictions."""
        return causes.judge_boxes(self.matching, np.array(list(self.thresholds.values())))

    @cached_property
    def plates(self) -> Plates:
        return replace(count_plates(self.dataset, self.matching, self.thresholds, self.grades), line=self.line)

    @cached_property
    def boxes(self) -> "pd.DataFrame":
        """Every truth, then every prediction, with its outcome, its cause and the row of its partner."""
        from nodule_data.evaluation.tables import box_frame

        return box_frame(self.dataset, self.matching, self.verdicts)

    @cached_property
    def images(self) -> "pd.DataFrame":
        """Each image's counts and grades."""
        from nodule_data.evaluation.tables import image_frame

        return image_frame(self.dataset, self.plates)

    def confusion(self) -> "pd.DataFrame":
        """Labels (rows) against predictions (columns), with the background last."""
        from nodule_data.evaluation.tables import confusion_frame

        return confusion_frame(self.matching, self.plates, self.verdicts)

    @cached_property
    def causes(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For `fn` and `fp`: each cause's `count` and `ap_gain`."""
        gains = causes.ap_gains(self.matching, np.array(list(self.thresholds.values())), *self.verdicts)
        return {
            side: {
                cause: {"count": int(verdicts.because(cause).sum()), "ap_gain": gain}
                for cause, gain in gains[side].items()
            }
            for side, verdicts in zip(("fn", "fp"), self.verdicts, strict=True)
        }

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Each figure with how sure it is. A class's AP@0.5 is under `ap50:CLASS`."""
        resamples = bootstrap.Resamples(self.dataset.samples)
        return {
            **resamples.average_precisions(self.matching, self.coco, self.dataset.classes),
            **self.plates.figures(resamples),
            **(self.outlines.figures(resamples) if self.outlines else {}),
        }

    @cached_property
    def photographs(self) -> int:
        """The number of images, with related ones counted once."""
        return int(bootstrap.photographs(self.dataset.samples).max()) + 1

    @cached_property
    def _slicings(self) -> dict[str, slices.Slicing]:
        samples, card = self.dataset.samples, self.run and self.run.card
        scales = np.array([card.scale_of(s.width, s.height) if card else 1.0 for s in samples])
        return slices.geometric_slicings(samples, self.matching.truth, scales)

    @cached_property
    def _contrast(self) -> dict[str, slices.Slicing]:
        return {"contrast": slices.contrast_slicing(self.dataset, self.matching.truth)}

    def slices(self, contrast: bool = False) -> list[dict[str, Any]]:
        """Recall in each slice. `contrast` reads the images."""
        outcome = self.verdicts[0].outcome
        return slices.recall_rows(self._slicings | (self._contrast if contrast else {}), outcome == TP, outcome == FN)

    def advice(self, contrast: bool = False) -> list[str]:
        """The worst slices and the commonest causes, each with a next step."""
        outcome, by_class = self.verdicts[0].outcome, slices.Slicing(self.dataset.classes, self.matching.truth.label)
        slicings = self._slicings | (self._contrast if contrast else {}) | {"class": by_class}
        card = self.run.card if self.run else None
        return [
            *advice.slice_advice(slicings, outcome == TP, outcome == FN, card),
            *advice.miss_advice(*self.verdicts, self.point, card),
            *advice.false_alarm_advice(self.verdicts[1], self.point, self._balanced),
        ]

    @cached_property
    def _balanced(self) -> Plates:
        """The counts at the default rule's thresholds."""
        if self.point.rule == "f1":
            return self.plates
        point = choose_point(self.matching, self.dataset.classes, self.split, None)
        return count_plates(self.dataset, self.matching, point.thresholds, self.grades)

    def _class_summary(self, label: int, name: str) -> dict[str, Any]:
        tp, fp, fn = (int(counts[:, label].sum()) for counts in (self.plates.tp, self.plates.fp, self.plates.fn))
        return {
            "ap50": self.coco.ap50(label),
            "ap50_interval": self.figures[f"ap50:{name}"].interval(),
            "ap": self.coco.ap(label),
            "mask_ap50": self.outlines and self.outlines.coco.ap50(label),
            "mask_ap": self.outlines and self.outlines.coco.ap(label),
            "precision": share(tp, tp + fp),
            "recall": share(tp, tp + fn),
            "conf": self.thresholds[name],
            "tp": tp,
            "fp": fp,
            "fn": fn,
        }

    def _notes(self, per_class: dict[str, dict[str, Any]]) -> list[str]:
        point, notes = self.point, self.notes
        for name, row in per_class.items():
            reached_there = point.recall is not None and name not in point.unreached and row["recall"] is not None
            if reached_there and row["recall"] < (point.recall or 0) - 1e-9:
                where = split_title(self.split)
                notes.append(f"Recall for {name} is {row['recall']:.3f} on {where}, short of {point.recall:g}.")
        return notes

    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints. None stands for "not measured"."""
        plates, coco = self.plates, self.coco
        per_class = {name: self._class_summary(label, name) for label, name in enumerate(self.dataset.classes)}
        return {
            "split": self.split,
            "images": len(self.dataset.samples),
            "photographs": self.photographs,
            "map50": coco.ap50(),
            "map75": coco.ap75(),
            "map": coco.ap(),
            "mar": coco.ar(),
            **{name: self.outlines and self.figures[name].value for name in OUTLINE_METRICS},
            "outlines": self.outlines and self.outlines.summary(),
            "precision": plates.figure("precision") or 0.0,
            "recall": plates.figure("recall"),
            "f1": plates.figure("f1"),
            "tp": int(plates.tp.sum()),
            "fp": int(plates.fp.sum()),
            "fn": int(plates.fn.sum()),
            "iou": self.iou,
            "conf": min(self.thresholds.values(), default=None),
            "thresholds": self.thresholds,
            "conf_rule": self.point.rule,
            "conf_chosen_on": self.point.chosen_on,
            "recall_target": self.point.recall,
            "recall_unreached": list(self.point.unreached),
            "intervals": {name: figure.interval() for name, figure in self.figures.items() if ":" not in name},
            "per_class": per_class,
            "per_size": {
                name: {"ap50": coco.ap50(size=size), "ap": coco.ap(size=size), "ar": coco.ar(size)}
                for size, name in enumerate(SIZES, 1)
            },
            "causes": self.causes,
            "slices": self.slices(),
            "plates": plates.summary(),
            "fit": fitness(self.figures, self.is_test),
            "advice": self.advice(),
            "notes": self._notes(per_class),
        }
