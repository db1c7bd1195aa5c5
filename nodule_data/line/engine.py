"""The one loop of the line: source, trigger, grader, log, outputs. `inspect` and the station both run it."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from nodule_data.line.doubtful_folder import DoubtfulFolder
from nodule_data.line.faces import Faces
from nodule_data.line.frame import Frame
from nodule_data.line.grader import Grader, Result
from nodule_data.line.intake import Intake
from nodule_data.line.log import LineLog
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.output import Output
from nodule_data.line.outputs.table import chosen_outputs
from nodule_data.line.reload import Reloader
from nodule_data.line.sources.files import decoded
from nodule_data.line.sources.source import Context, Pace
from nodule_data.system.findings import NoduleError


class Line:
    def __init__(
        self,
        intake: Intake,
        grader: Grader,
        options: LineOptions,
        logbook: LineLog | None = None,
        outputs: Sequence[Output] = (),
    ) -> None:
        """`outputs` come after those that the options and the line file name."""
        self.intake, self.grader, self.logbook = intake, grader, logbook
        self._options = options
        self._outputs = [*chosen_outputs(options, grader.setup, intake.plc, logbook), *outputs]
        self._counter = count((logbook.last_number() if logbook else 0) + 1)
        log = logbook.path if logbook else None
        keep = options.keep or (log and log.with_name(f"{log.stem}-doubtful"))
        self.doubtful = DoubtfulFolder(Path(keep)) if keep else None
        self._check_folders()

    def run(self, stop: threading.Event, pace: Pace | None = None) -> None:
        """Grade plates until the source ends, the limit is reached or `stop` is set."""
        with ExitStack() as stack:
            for output in self._outputs:
                output.start()
                stack.push(lambda failure, *_, output=output: output.close(completed=failure is None))
            try:
                self._grade_all(Context(self.grader.card, stop, self.logbook, pace))
                stopped = stop.is_set()
            except KeyboardInterrupt:
                if not self.intake.endless:  # Ctrl-C is how an endless source ends, but it cuts any other short
                    raise
                stopped = True
            if stopped:
                for faces in self.intake.abandoned():
                    self._account_for(faces)

    def keep_for_labelling(self, result: Result) -> Result:
        """Keep a plate that is already in the log, even if the folder is full."""
        assert self.doubtful and self.logbook
        kept = result.plate.kept or self.doubtful.keep(result)
        self.logbook.mark_kept(result.plate.key, kept)
        return result._replace(plate=replace(result.plate, kept=kept))

    def _grade_all(self, context: Context) -> None:
        graded, picture = 0, None
        with (
            closing(Reloader(self.grader, self._options.line)) as reloader,
            closing(self.intake.plates(context, lambda frame: self.grader.count(frame))) as plates,
        ):
            for faces in plates:
                self.intake.plc.beat(self.intake.healthy)
                if faces:
                    self._account_for(faces)
                    graded += 1
                    picture = faces[0] if faces[0].pixels is not None else picture
                if graded == self._options.limit or context.stop.is_set():
                    return
                if self.intake.endless:
                    self.grader = reloader.current(self.grader, picture)
                    context.card = self.grader.card

    def _account_for(self, faces: Faces) -> None:
        result = self.grader.grade(*map(self._for_this_model, faces))
        plate = replace(result.plate, id=result.plate.id or str(next(self._counter)))
        if plate.doubtful and self.doubtful:
            plate = replace(plate, kept=self.doubtful.offer(result))
        if self.logbook:
            # A file that the model failed on is not noted as seen, so that a restart grades it.
            self.logbook.add(plate, [frame.file for frame in faces if frame.file and not result.model_failed])
        self.intake.plc.show(plate, faces[0].signal)
        for output in self._outputs:
            output.send(result._replace(plate=plate))

    def _for_this_model(self, frame: Frame) -> Frame:
        """A file that was waiting while the model was replaced has been decoded for the old one."""
        card = self.grader.card
        return frame if frame.decoded_for is card else decoded(card, frame)

    def _check_folders(self) -> None:
        """Refuse to save pictures where they would be taken for plates, or where they cannot be written."""
        keep = [self.doubtful.path] if self.doubtful else []
        drawn = [folder for output in self._outputs for folder in output.folders]
        for folder in (*keep, *drawn):
            for source in self.intake.folders:
                if folder.resolve().is_relative_to(Path(source).resolve()):
                    raise NoduleError(f"{folder}: pictures would be saved inside {source}. Choose a place outside it.")
            if folder.is_file():
                raise NoduleError(f"{folder}: is a file. Give a folder for the pictures.")
        for folder in drawn:
            if keep and folder.resolve().is_relative_to(keep[0].resolve()):
                raise NoduleError(f"{folder}: annotated pictures would be mixed with those kept for labelling.")
