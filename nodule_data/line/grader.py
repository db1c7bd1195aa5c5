"""From one frame to one plate's row, through the model and the rules."""

import dataclasses
import time
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from nodule_data.dataset.grades import grades_for
from nodule_data.inference.predictor import Prediction, Predictor
from nodule_data.inference.runtimes import load_exported
from nodule_data.line.frame import Frame
from nodule_data.line.options import LineOptions
from nodule_data.line.plate import ERROR, Plate, Thresholds, printable
from nodule_data.line.verdict import Verdict, judge, weakest_score
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath


class Result(NamedTuple):
    """A plate with all that is known of it. There is no prediction if there was no picture, or the model failed."""

    plate: Plate
    frame: Frame
    prediction: Prediction | None = None
    verdict: Verdict | None = None
    key: str = ""  # of its row in the log

    @property
    def model_failed(self) -> bool:
        return self.prediction is None and self.frame.pixels is not None


class Grader:
    def __init__(self, model: StrPath | Predictor, options: LineOptions, lowest: float = 1) -> None:
        """`lowest` is the least confidence at which a result may be judged again later."""
        predictor = model if isinstance(model, Predictor) else load_exported(model, options.device)
        card = predictor.card
        self.card = replace(card, grades=grades_for(options.grades, card.grades, card.classes))
        self.thresholds = Thresholds(options.conf, options.iou)  # another thread may set them between plates
        self._predictor = dataclasses.replace(predictor, card=self.card)
        self._name = printable(str(card.about.get("model", "") if isinstance(model, Predictor) else model))
        self._lowest = weakest_score(self.card, lowest)
        self._warm = False

    def grade(self, frame: Frame) -> Result:
        """Never raises for a bad frame or a model that fails: that gives a plate whose grade is "Error"."""
        plate = partial(Plate, time.time(), printable(frame.name), model=self._name)
        if frame.pixels is None:
            return Result(plate(ERROR, error=printable(frame.error or "there is no picture.")), frame)
        conf, iou = thresholds = self.thresholds
        try:
            prediction, start = self._predict(frame, conf)
        except NoduleError:
            try:  # a driver's failure is often over at once, and the plate may not come again
                prediction, start = self._predict(frame, conf)
            except NoduleError as error:
                return Result(plate(ERROR, error=printable(str(error))), frame)
        verdict = judge(prediction, thresholds)
        graded = plate(
            verdict.grade,
            count=verdict.total,
            counts=verdict.counts,
            error=verdict.error,
            doubtful=verdict.doubtful,
            reason=verdict.reason,
            latency_ms=round((time.perf_counter() - start) * 1000, 2),
            conf=min(self.card.thresholds(conf)),
            iou=self.card.iou if iou is None else iou,
        )
        return Result(graded, frame, prediction, verdict)

    def _predict(self, frame: Frame, conf: float | None) -> tuple[Prediction, float]:
        """The prediction, and when the work on it began."""
        assert frame.pixels is not None
        if not self._warm:  # the first pass compiles the graph, which is no part of a plate's latency
            self._predictor.predict(frame.pixels, frame.size)
            self._warm = True
        start, lowest = time.perf_counter(), min(weakest_score(self.card, conf), self._lowest)
        return self._predictor.predict(frame.pixels, frame.size, conf=conf, lowest=lowest), start
