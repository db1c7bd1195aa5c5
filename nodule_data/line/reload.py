"""Takes a model or line file that was replaced. It is loaded and tried beside the running line."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from msgspec.structs import replace

from nodule_data.line.frame import Frame, Stamp, stamp_of
from nodule_data.line.grader import Grader
from nodule_data.line.line_file import LineFile, read_line_file
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath

log = logging.getLogger(__name__)

CHECK_S = 1.0  # a file is taken once it has not changed for this long


class Reloader:
    def __init__(self, grader: Grader, line_file: StrPath | None) -> None:
        self._line_file, self._model = line_file, grader.file
        self._taken = self._seen = self._stamps()
        self._next_check = 0.0
        self._pool = ThreadPoolExecutor(1)
        self._loading: Future[Grader] | None = None

    def close(self) -> None:
        self._pool.shutdown()

    def current(self, grader: Grader, picture: Frame | None) -> Grader:
        """The grader for the next plate. A new one is tried on `picture` first."""
        if self._loading and self._loading.done():
            loading, self._loading = self._loading, None
            if error := loading.exception():
                log.error("The change was not taken, and the line continues as before. %s", error)
            else:
                loading.result().thresholds = grader.thresholds
                grader = loading.result()
                log.info("Now grading with %s. %s", grader.file or "the same model", grader.specification.text)
        if not self._loading and time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + CHECK_S
            before, self._seen = self._seen, self._stamps()
            if before == self._seen != self._taken:
                self._taken = self._seen
                self._loading = self._pool.submit(self._load, grader, picture)
        return grader

    def _stamps(self) -> list[Stamp | None]:
        return [stamp_of(str(path)) for path in (self._line_file, self._model) if path]

    def _load(self, old: Grader, picture: Frame | None) -> Grader:
        setup = read_line_file(self._line_file)
        if self._model and old.file == old.setup.model:
            self._model = setup.model  # watched even if it fails now, since it may not have been copied yet
        if _wiring(setup) != _wiring(old.setup):
            raise NoduleError(f"{self._line_file}: only the model, rules, scales and regions can change. Restart.")
        if old.setup.rule and not setup.rule:  # as when an editor or a copy has left the file empty
            raise NoduleError(f"{self._line_file}: has no rules any more. If that is meant, restart.")
        new = old.renewed(setup)
        side = new.card.size
        new.warm_up(picture or Frame("", np.zeros((side, side, 3), np.uint8), (side, side)))
        return new


def _wiring(setup: LineFile) -> tuple[object, ...]:
    """All that cannot change while the line runs."""
    cameras = [(camera.name, camera.source, camera.files, camera.belt) for camera in setup.cameras]
    return replace(setup, model=None, rule=(), camera=()), cameras
