"""What happens to each frame, in `inspect` and in the station: count, grade, log, and keep if in doubt."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nodule_data.inference.card import ModelCard
from nodule_data.inference.detector import Candidates, Detector, prepare, select
from nodule_data.line.log import ERROR, LineLog, Plate
from nodule_data.line.pictures import annotated_jpeg, frame_stem, original, save_new
from nodule_data.line.sources.files import Frame, list_folder
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)

DOUBT_MARGIN = 0.25  # of a threshold, or of the room above it, whichever is less
DOUBT_SHARE = 0.25  # a plate is doubtful if its grade, or this share of its count, lies within that margin
MAX_KEPT = 1000  # doubtful plates waiting in the folder; a camera could otherwise fill the disk
_BLACK, _WHITE = 8, 247


class Result(NamedTuple):
    plate: Plate
    frame: Frame
    candidates: Candidates | None = None
    row: int = 0  # in the log


def count_classes(card: ModelCard, labels: np.ndarray) -> dict[str, int]:
    return dict(zip(card.classes, np.bincount(labels, minlength=len(card.classes)).tolist(), strict=True))


def is_doubtful(card: ModelCard, candidates: Candidates, conf: float | None, iou: float | None) -> bool:
    thresholds = np.array(card.thresholds(conf))
    margins = DOUBT_MARGIN * np.minimum(thresholds, 1 - thresholds)
    found = select(replace(card, vote=None), candidates, float((thresholds - margins).min()), iou)
    most, least = (found.labels[found.scores >= (thresholds + side * margins)[found.labels]] for side in (-1, 1))
    grades = {card.grades.grade(count_classes(card, labels)) for labels in (most, least)}
    return len(grades) > 1 or len(most) - len(least) > DOUBT_SHARE * len(most)


def doubtful_folder(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.stem}-doubtful")


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode


class Line:
    def __init__(
        self,
        detector: Detector,
        model: str,
        logbook: LineLog | None = None,
        keep: StrPath | None = None,
        annotated: StrPath | None = None,
        lowest: float = 1,
    ) -> None:
        """`lowest` is the least confidence that a result's candidates may be asked for later."""
        self.detector, self.card, self.logbook = detector, detector.card, logbook
        self.keep = Path(keep) if keep else doubtful_folder(logbook.path) if logbook and logbook.path else None
        self._annotated = Path(annotated) if annotated else None
        self._model, self._lowest = _printable(model), lowest
        self._room = MAX_KEPT - len(list_folder(str(self.keep))[0]) if self.keep else 0
        self._unvoted = replace(self.card, vote=None)
        self._warm = False

    def check_folders(self, sources: Iterable[str]) -> None:
        """Refuse to save pictures where they would be taken for plates, or where they cannot be written."""
        for folder in filter(None, (self.keep, self._annotated)):
            for source in sources:
                if folder.resolve().is_relative_to(Path(source).resolve()):
                    raise NoduleError(f"{folder}: pictures would be saved inside {source}. Choose a place outside it.")
            if folder.is_file():
                raise NoduleError(f"{folder}: is a file. Give a folder for the pictures.")
        if self._annotated and self.keep and self._annotated.resolve().is_relative_to(self.keep.resolve()):
            raise NoduleError(f"{self._annotated}: annotated pictures would be mixed with those kept for labelling.")

    def process(self, frame: Frame, conf: float | None = None, iou: float | None = None) -> Result:
        """Never raises for a bad frame: that gives a plate whose grade is "Error"."""
        about = {"time": time.time(), "file": _printable(frame.name), "model": self._model}
        try:
            result = self._graded(frame, conf, iou, about)
        except NoduleError as error:
            result = Result(Plate(grade=ERROR, error=_printable(str(error)), **about), frame)  # type: ignore[arg-type]
        result = self._save_pictures(result, conf, iou)
        return result._replace(row=self.logbook.add(result.plate, frame.stamp)) if self.logbook else result

    def _graded(self, frame: Frame, conf: float | None, iou: float | None, about: dict) -> Result:
        if frame.pixels is None:
            raise NoduleError(frame.error or "there is no picture.")
        if not self._warm:  # the first pass compiles the graph, which is no part of a plate's latency
            self._warm = True
            self.detector.candidates(prepare(self.card, frame.pixels, frame.size), 1)
        start = time.perf_counter()
        _check_lit(frame.pixels)
        threshold = min(self.card.thresholds(conf))
        image = prepare(self.card, frame.pixels, frame.size)
        candidates = self.detector.candidates(image, min(threshold, self._lowest))
        # Voting only moves boxes, so it waits until they are drawn, unless they must be matched across seams.
        found = select(self.card if len(image.inputs) > 1 else self._unvoted, candidates, conf, iou)
        counts = count_classes(self.card, found.labels)
        plate = Plate(
            grade=self.card.grades.grade(counts),
            count=len(found.labels),
            counts=counts,
            latency_ms=round((time.perf_counter() - start) * 1000, 2),
            doubtful=is_doubtful(self.card, candidates, conf, iou),
            conf=threshold,
            iou=self.card.iou if iou is None else iou,
            **about,
        )
        return Result(plate, frame, candidates)

    def _save_pictures(self, result: Result, conf: float | None, iou: float | None) -> Result:
        plate, frame = result.plate, result.frame
        try:
            if self._annotated and result.candidates:
                found = select(self.card, result.candidates, conf, iou)
                picture = annotated_jpeg(frame, found, plate.counts, plate.grade)
                save_new(self._annotated, frame_stem(frame), ".jpg", picture)
            if plate.doubtful and self.keep and self._room > 0:
                self._room -= 1
                if not self._room:
                    log.warning("%s is full at %d plates. Label them, move them and restart.", self.keep, MAX_KEPT)
                return result._replace(plate=replace(plate, kept=self.keep_for_labelling(result)))
        except OSError as error:  # the grade matters more than its picture
            log.warning("%s: its picture was not saved (%s).", plate.file, error.strerror)
        return result

    def keep_for_labelling(self, result: Result) -> str:
        assert self.keep is not None
        stem = f"{datetime.fromtimestamp(result.plate.time):%Y%m%d-%H%M%S}-{frame_stem(result.frame)}"
        return _printable(str(save_new(self.keep, stem, *original(result.frame))))


def _check_lit(pixels: np.ndarray) -> None:
    """A covered lens or a failed lamp shows no defects either."""
    for sample in (pixels[::32, ::32], pixels):  # nearly always settled by the first
        if sample.max() > _BLACK and sample.min() < _WHITE:
            return
    raise NoduleError("the picture is all black or all white. Check the lens and the light.")
