"""Labelme stays open while pages are taken in, a model learns in the background, and the pages ahead are renewed."""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress

from nodule_data.annotation import open_pages
from nodule_data.annotation.labelme_process import labelme_with_done_key
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.workflows.label.learner import LESSON, Lesson, learn
from nodule_data.workflows.label.session import Session
from nodule_data.workflows.label.work import Work

log = logging.getLogger(__name__)

_LOOK_EVERY_S, _TRY_AGAIN_S = 0.25, 3
_FIRST_LESSON_MINUTES = 0.5  # somebody is waiting for it


class _Learner:
    """One lesson, in a process of its own."""

    def __init__(self, work: Work, lesson: Lesson) -> None:
        self.teaches = lesson.can_teach(work)  # False: it only puts the photographs in order
        records.save(work.folder / LESSON, lesson, indent=False)
        self._log = work.folder / "learning.log"
        command = [
            sys.executable,
            "-P",
            "-m",
            "nodule_data.workflows.label.learner",
            str(work.folder),
            str(os.getpid()),
        ]
        env = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1", "PYTHONIOENCODING": "utf-8"}
        with self._log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

    def stop(self) -> str:
        """Returns why it failed, if it did."""
        with self.process:
            if code := self.process.poll():
                return ["it was stopped", *self._log.read_text("utf-8", "replace").splitlines()][-1]
            if code is None:
                self.process.kill()
        return ""


class _Loop:
    def __init__(self, session: Session, ahead: int) -> None:
        self._session, self._ahead = session, ahead
        self._learner: _Learner | None = None
        self._trouble = ""
        self._unmet = 0  # pages that were wanted last time, for which no photograph was left

    def start(self) -> None:
        """Have the first pages ready."""
        session = self._session
        session.take_in()
        if not session.forecast.suggestions:  # with nothing to learn from, this is only a quick look
            learn(session.work, session.lesson(self._ahead))
            session.read_forecast()
        session.renew_untouched()
        if not session.pages.offers and not session.forecast.model:
            session.offer_part()
        self._move_on(may_learn=True)

    def turn(self) -> None:
        try:
            taken = self._session.take_in()
        except NoduleError as error:  # the page keeps its flag, and is tried again
            self._report(str(error))
            time.sleep(_TRY_AGAIN_S)
            return
        learned = self._finish_lesson()
        if taken or learned or self._wanted() != self._unmet:
            self._move_on(may_learn=taken or learned)
        else:
            self._show_status()

    def stop(self) -> None:
        if self._learner:
            self._learner.stop()
        self._session.work.settle_run()

    def _finish_lesson(self) -> bool:
        if self._learner is None or self._learner.process.poll() is None:
            return False
        failure, self._learner = self._learner.stop(), None
        if failure:
            self._report(f"Learning failed, and starts again after the next image: {failure}")
            return False
        self._trouble = ""
        self._session.read_forecast()
        self._session.withdraw_untouched()
        return True

    def _move_on(self, may_learn: bool) -> None:
        session = self._session
        if may_learn and self._learner is None and session.is_due(lesson := session.lesson(self._ahead)):
            if not session.forecast.model and (minutes := lesson.settings.get("minutes")):
                lesson.settings = lesson.settings | {"minutes": min(minutes, _FIRST_LESSON_MINUTES)}
            self._learner = _Learner(session.work, lesson)
        session.offer(self._wanted())
        self._unmet = self._wanted()
        self._show_status()

    def _wanted(self) -> int:
        """How many pages to add. On dense plates, waiting for the first model is quicker than going on without."""
        session = self._session
        waiting = session.waiting
        if any(offer.part for offer in waiting) or (self._learner and not session.forecast.model and session.is_dense):
            return 0
        return max(self._ahead - sum(not open_pages.was_opened(session.pages.file(offer)) for offer in waiting), 0)

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
        self._show_status()

    def _show_status(self) -> None:
        session = self._session
        words = [session.progress()]
        if self._learner and not session.forecast.model and not session.waiting and session.unlabelled:
            words.append("Learning. The next image will open with suggestions in about a minute.")
        elif self._learner and self._learner.teaches and session.waiting:
            words.append("A model is learning in the background. You can go on.")
        problems = [f"{finding.file}: {finding.message}" for finding in session.findings[-1:]]
        open_pages.write_status(session.work.pages, " ".join([*words, self._trouble, *problems]).strip())


def label_live(session: Session, ahead: int) -> None:
    """Returns when the window is closed. `ahead` pages are kept ready beyond those that the person has opened."""
    loop = _Loop(session, ahead)
    try:
        loop.start()
        if not session.pages.offers and not session.unlabelled:
            return
        with labelme_with_done_key(session.work.pages, session.lesson().labelled.classes) as window:
            while window.poll() is None:
                loop.turn()
                with suppress(subprocess.TimeoutExpired):
                    window.wait(_LOOK_EVERY_S)
    finally:
        loop.stop()
