"""The one progress display: a live bar on a terminal, and a line for each validation anywhere."""

import logging
import sys
import time
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

log = logging.getLogger(__name__)

_ESTIMATE_AFTER_S = 15
_QUIET_S = 60  # with no terminal, the longest time between two lines


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Display:
    def __init__(self, progress: float, epochs: int | None, shown: bool = True) -> None:
        self._first, self._epochs, self._shown = progress, epochs, shown
        self._start = self._said = time.monotonic()
        self._estimated = False
        self._status = ""
        self._live = shown and sys.stderr is not None and sys.stderr.isatty()
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
        console = Console(stderr=True)
        self._bar = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not self._live,
        )
        self._task = self._bar.add_task("", total=1)
        self._bar.update(self._task, completed=progress)

    def __enter__(self) -> "Display":
        self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()

    def update(self, progress: float, epoch: float, loss: float) -> None:
        now = time.monotonic()
        left = (now - self._start) * (1 - progress) / max(progress - self._first, 1e-9)
        epoch = min(epoch, self._epochs or epoch)  # the last batch is a full one, so it may go past the end
        self._status = f"epoch {epoch:.1f}{f'/{self._epochs}' if self._epochs else ''}  loss {loss:.3f}"
        self._bar.update(self._task, completed=progress, description=f"{self._status}  {clock(left)} left")
        if not self._estimated and now - self._start > _ESTIMATE_AFTER_S:
            self._estimated = True
            self.say(f"Expected to take {clock(left)} more.")
        elif not self._live and now - self._said > _QUIET_S:
            self.say(f"{progress:4.0%}  {self._status}  {clock(left)} left")

    def validated(self, progress: float, map50: float, map_: float, best: bool) -> None:
        self.say(f"{progress:4.0%}  {self._status}  val mAP@0.5 {map50:.3f}  mAP@0.5:0.95 {map_:.3f}{'  best' * best}")

    def say(self, text: str) -> None:
        self._said = time.monotonic()
        if self._live:
            self._bar.console.print(text, markup=False, highlight=False)
        elif self._shown:
            log.info("%s", text)
