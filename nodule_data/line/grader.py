"""From the pictures of one plate to its row, through the model and the rules."""

import dataclasses
import hashlib
import time
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.dataset.grades import grades_for
from nodule_data.inference.inputs import Size, Window
from nodule_data.inference.predictor import Prediction, Predictor
from nodule_data.inference.runtimes import load_exported
from nodule_data.line.frame import Frame
from nodule_data.line.line_file import CameraSetup, LineFile
from nodule_data.line.options import LineOptions
from nodule_data.line.plate import ERROR, Defect, Plate, Thresholds, printable
from nodule_data.line.rules import Specification
from nodule_data.line.verdict import Sight, Verdict, judge_plate, weakest_score
from nodule_data.line.view import view_of
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath


class Result(NamedTuple):
    """A plate with all that is known of it. It has a sight and a verdict for each frame, or none at all."""

    plate: Plate
    frames: tuple[Frame, ...]
    sights: tuple[Sight, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    specification: Specification | None = None

    @property
    def model_failed(self) -> bool:
        return not self.sights and all(frame.pixels is not None for frame in self.frames)

    @property
    def worst(self) -> int:
        """The face to show."""
        faults = [
            (bool(sight.prediction.unfit), len(verdict.unfamiliar), len(verdict.defects.scores))
            for sight, verdict in zip(self.sights, self.verdicts, strict=True)
        ]
        return faults.index(max(faults))


class Grader:
    def __init__(
        self, model: StrPath | Predictor | None, options: LineOptions, setup: LineFile | None = None, lowest: float = 1
    ) -> None:
        """With no `model`, it is the line file's. `lowest` is the least confidence for judging a result again."""
        self.setup = setup or LineFile()
        self._given, self._options, self._least_conf = model, options, lowest
        if not (model := model or self.setup.model):
            raise NoduleError("Give a model: an exported file as the first argument, or `model` in the line file.")
        if isinstance(model, Predictor):
            predictor, self.file, self._hash = model, None, None
        else:
            predictor, self.file = load_exported(model, options.device), str(model)
            with open(model, "rb") as file:
                self._hash = hashlib.file_digest(file, "sha256").hexdigest()
        card = predictor.card
        self.card = replace(card, grades=grades_for(options.grades, card.grades, card.classes))
        limits = self.card.grades if options.grades or not self.setup.rule else None
        self.specification = Specification(card.classes, limits, self.setup.rule)
        self.thresholds = Thresholds(options.conf, options.iou)  # another thread may set them between plates
        self._predictor = dataclasses.replace(predictor, card=self.card)
        self._name = printable(self.file or str(card.about.get("model", "")))
        self._lowest = weakest_score(self.card, lowest)
        self._warm = False
        self._first_sizes: dict[CameraSetup, Size] = {}

    def renewed(self, setup: LineFile) -> "Grader":
        """The same, from its files as they are now."""
        new = Grader(self._given, self._options, setup, self._least_conf)
        new._first_sizes = self._first_sizes
        return new

    def grade(self, *frames: Frame) -> Result:
        """Never raises for a bad frame or a model that fails: that gives a plate whose grade is "Error"."""
        frames = tuple(map(self._with_camera, frames))
        name = printable(" + ".join(frame.name for frame in frames if frame.name))
        plate = partial(
            Plate,
            time.time(),
            name,
            id=printable(frames[0].id or ""),
            line=self.setup.name or None,
            model=self._name,
            model_hash=self._hash,
            rules=self.specification.text,
        )
        if errors := [frame.error or "there is no picture." for frame in frames if frame.pixels is None]:
            return Result(plate(ERROR, error=printable(errors[0])), frames)
        conf, iou = thresholds = self.thresholds
        try:
            self.warm_up(frames[0])
            start = time.perf_counter()
            sights = tuple(self._look(frame, conf) for frame in frames)
        except NoduleError as error:
            return Result(plate(ERROR, error=printable(str(error))), frames)
        verdicts = tuple(judge_plate(sights, thresholds, self.specification))
        verdict, (brightness, sharpness) = verdicts[0], _look_of(sights)
        graded = plate(
            verdict.grade,
            count=verdict.total,
            counts=verdict.counts,
            error=verdict.error,
            doubtful=verdict.doubtful,
            reason=verdict.reason,
            defects=[defect for face in zip(sights, verdicts, strict=True) for defect in _defects(*face)],
            brightness=brightness,
            sharpness=sharpness,
            latency_ms=round((time.perf_counter() - start) * 1000, 2),
            conf=min(self.card.thresholds(conf)),
            iou=self.card.iou if iou is None else iou,
        )
        return Result(graded, frames, sights, verdicts, self.specification)

    def warm_up(self, frame: Frame) -> None:
        """The first pass compiles the graph, which is no part of a plate's latency."""
        if not self._warm:
            self._predict(frame, None)
            self._warm = True

    def count(self, frame: Frame) -> int | None:
        """Of all that the model finds in a picture. None if it fails."""
        try:
            return len(self._predict(frame, self.thresholds.conf).instances.scores)
        except NoduleError:
            return None

    def _with_camera(self, frame: Frame) -> Frame:
        if camera := self.setup.camera_of(frame.name, frame.camera):
            return self._of_one_size(frame._replace(camera=camera.name), camera)
        return frame.refused(frame.error or "its name does not tell which [[camera]] of the line file took it.")

    def _of_one_size(self, frame: Frame, camera: CameraSetup) -> Frame:
        """A scale and points hold for one size of picture. With no `resolution`, it is that of the first."""
        if frame.pixels is None or not frame.size or camera.resolution:
            return frame
        first = self._first_sizes.setdefault(camera, frame.size)
        if first == frame.size or not (camera.has_scale or camera.region or camera.ignore):
            return frame
        return frame.refused(
            f"the picture has {frame.size[0]} x {frame.size[1]} pixels, but the first had {first[0]} x {first[1]}. "
            "The line file's scale and regions hold for one size. Give that as `resolution`."
        )

    def _look(self, frame: Frame, conf: float | None) -> Sight:
        camera = self.setup.camera_of(frame.name, frame.camera)
        assert camera is not None and frame.size is not None
        view = view_of(camera, frame.size, frame.window, frame.plate_box)
        return Sight(self._predict(frame, conf, view.plate), view)

    def _predict(self, frame: Frame, conf: float | None, plate: Window | None = None) -> Prediction:
        assert frame.pixels is not None
        lowest = min(weakest_score(self.card, conf), self._lowest)
        predict = partial(self._predictor.predict, frame.pixels, frame.size, conf=conf, lowest=lowest, plate=plate)
        try:
            return predict()
        except NoduleError:  # a driver's failure is often over at once, and the plate may not come again
            return predict()


def _defects(sight: Sight, verdict: Verdict) -> list[Defect]:
    measured, camera, classes = verdict.measured, sight.view.camera, sight.prediction.card.classes

    def rounded(values: np.ndarray, digits: int) -> list:
        return values.astype(float).round(digits).tolist()

    columns = [
        [classes[label] for label in measured.found.labels.tolist()],
        rounded(measured.found.xyxy, 1),
        rounded(measured.found.scores, 3),
        rounded(sight.view.places(measured), 3),
        [camera.name or None] * len(measured.lengths),
    ]
    if camera.has_scale:
        columns += [rounded(measured.lengths, 2), rounded(measured.areas, 2)]
    return [Defect(*fields) for fields in zip(*columns, strict=True)]


def _look_of(sights: tuple[Sight, ...]) -> tuple[float | None, float | None]:
    """Brightness and sharpness, for the report to show their drift."""
    if not (looks := [look for sight in sights if (look := sight.prediction.picture.look)]):
        return None, None
    brightness, sharpness = map(fmean, zip(*looks, strict=True))
    return round(brightness, 1), round(sharpness, 2)
