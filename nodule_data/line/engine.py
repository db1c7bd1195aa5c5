"""The one loop of the line: source, trigger, grader, log, outputs. `inspect` and the station both run it."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from nodule_data.line.doubtful_folder import DoubtfulFolder
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Grader, Result
from nodule_data.line.log import LineLog
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.output import Output
from nodule_data.line.outputs.table import chosen_outputs
from nodule_data.line.sources.source import Context, Pace, Source
from nodule_data.line.trigger import EachPicture
from nodule_data.system.findings import NoduleError


class Line:
    def __init__(
        self,
        source: Source,
        grader: Grader,
        options: LineOptions,
        logbook: LineLog | None = None,
        outputs: Sequence[Output] = (),
    ) -> None:
        """`outputs` come after those that the options name."""
        self.source, self.grader, self.logbook = source, grader, logbook
        self.trigger = EachPicture(once_a_cycle=options.every > 0)
        self._limit = options.limit
        self._outputs = [*chosen_outputs(options), *outputs]
        log = logbook.path if logbook else None
        keep = options.keep or (log and log.with_name(f"{log.stem}-doubtful"))
        self.doubtful = DoubtfulFolder(Path(keep)) if keep else None
        self._check_folders()

    def run(self, stop: threading.Event, pace: Pace | None = None) -> None:
        """Grade plates until the source ends, the limit is reached or `stop` is set."""
        with ExitStack() as stack:
            for output in self._outputs:
                stack.push(lambda failure, *_, output=output: output.close(completed=failure is None))
            try:
                self._grade_all(Context(self.grader.card, stop, self.logbook, pace))
                stopped = stop.is_set()
            except KeyboardInterrupt:
                if not self.source.endless:  # Ctrl-C is how an endless source ends, but it cuts any other short
                    raise
                stopped = True
            if stopped:
                for frame in self.source.abandoned():
                    self._account_for(frame)

    def keep_for_labelling(self, result: Result) -> Result:
        """Keep a plate that is already in the log, even if the folder is full."""
        assert self.doubtful and self.logbook
        kept = result.plate.kept or self.doubtful.keep(result)
        self.logbook.mark_kept(result.key, kept)
        return result._replace(plate=replace(result.plate, kept=kept))

    def _grade_all(self, context: Context) -> None:
        with closing(self.source.frames(context)) as frames:
            for frame in islice(self.trigger.plates(frames), self._limit):
                self._account_for(frame)
                if context.stop.is_set():
                    return

    def _account_for(self, frame: Frame) -> None:
        result = self.grader.grade(frame)
        if result.plate.doubtful and self.doubtful:
            result = result._replace(plate=replace(result.plate, kept=self.doubtful.offer(result)))
        if self.logbook:
            # A file that the model failed on is not noted as seen, so that a restart grades it.
            result = result._replace(key=self.logbook.add(result.plate, None if result.model_failed else frame.file))
        for output in self._outputs:
            output.send(result)

    def _check_folders(self) -> None:
        """Refuse to save pictures where they would be taken for plates, or where they cannot be written."""
        keep = [self.doubtful.path] if self.doubtful else []
        drawn = [folder for output in self._outputs for folder in output.folders]
        for folder in (*keep, *drawn):
            for source in self.source.folders:
                if folder.resolve().is_relative_to(Path(source).resolve()):
                    raise NoduleError(f"{folder}: pictures would be saved inside {source}. Choose a place outside it.")
            if folder.is_file():
                raise NoduleError(f"{folder}: is a file. Give a folder for the pictures.")
        for folder in drawn:
            if keep and folder.resolve().is_relative_to(keep[0].resolve()):
                raise NoduleError(f"{folder}: annotated pictures would be mixed with those kept for labelling.")
