"""The line's sources, each behind its trigger, as one stream of plates."""

import heapq
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import zip_longest

from msgspec.structs import replace

from nodule_data.dataset.pixels import load_file
from nodule_data.line.faces import FaceGroups, Faces
from nodule_data.line.frame import IDLE, Frame, stamp_of
from nodule_data.line.handshake import Handshake
from nodule_data.line.line_file import CameraSetup, LineFile
from nodule_data.line.options import LineOptions
from nodule_data.line.sources.find import Sources, find_source
from nodule_data.line.sources.source import Context, Source
from nodule_data.line.triggers.each_picture import EachPicture
from nodule_data.line.triggers.on_signal import OnSignal
from nodule_data.line.triggers.passage import Passage
from nodule_data.line.triggers.trigger import Trigger
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, source: Sources | None, options: LineOptions, setup: LineFile) -> None:
        """With no `source`, it is the line file's."""
        self._options, self._setup = options, setup
        self._sources: list[tuple[Source, CameraSetup | None]]
        if source is None and setup.cameras[0].source is not None:
            self._sources = [(find_source(camera.source, options, setup), camera) for camera in setup.cameras]
        elif source is None:
            self._sources = [(find_source(setup.source, options, setup), None)]
        else:  # the file's `watch` is about its own source, if it has one
            watch = setup.watch and setup.source is None and setup.cameras[0].source is None
            self._sources = [(find_source(source, options, replace(setup, watch=watch)), None)]
        first = self._sources[0][0]
        self.endless = first.endless
        self.folders = [folder for source, _ in self._sources for folder in source.folders]
        self.trigger = options.trigger or setup.trigger or first.triggers[0]
        self.plc = Handshake(setup.hold_s)
        self.skipped = 0  # live frames that came while the model was busy
        self._triggers: list[Trigger] = []
        self._groups = FaceGroups(setup, live=self.endless)
        self._check()

    @property
    def repeated(self) -> int:
        return sum(trigger.repeated for trigger in self._triggers)

    @property
    def already_logged(self) -> int:
        return sum(source.already_logged for source, _ in self._sources)

    @property
    def healthy(self) -> bool:
        return all(source.healthy for source, _ in self._sources) and all(each.healthy for each in self._triggers)

    def plates(self, context: Context, count: Callable[[Frame], int | None]) -> Generator[Faces, None, None]:
        """Each plate's frames. Between plates it gives no frames, so that the line can do its other work."""
        context.trigger = self.trigger
        with ExitStack() as stack:
            streams = []
            for source, camera in self._sources:
                self._triggers.append(trigger := self._new_trigger(camera or self._setup.cameras[0], context, count))
                frames = self._counted(stack.enter_context(closing(source.frames(context))), context)
                streams.append(_from_camera(trigger.plates(frames), camera))
            yield from self._groups.plates(self._merged(streams))

    def abandoned(self) -> list[Faces]:
        """Once `plates` is closed: the plates that were on their way, but for those that a restart will grade."""
        unfinished = [
            tuple(frame._replace(file=None) for frame in faces)
            for faces in self._groups.unfinished()
            if not (self.endless and all(_is_on_disk(frame) for frame in faces if frame.name))
        ]
        return unfinished + [(frame,) for source, _ in self._sources for frame in source.abandoned()]

    def _check(self) -> None:
        setup, options = self._setup, self._options
        chosen = f"--trigger {self.trigger}" if options.trigger else f'{options.line}: `trigger = "{self.trigger}"`'
        for source, _ in self._sources:
            if source.endless != self.endless:
                raise NoduleError("The line file mixes live cameras with recordings. Give sources of one kind.")
            if self.trigger not in source.triggers:
                needed = "a live camera" if self.trigger == "plc" else "a camera or a video"
                raise NoduleError(f"{chosen} needs {needed} as the source. Leave it out, or give such a source.")
        if self.trigger == "plc" and not any(output.modbus or output.opcua for output in setup.output):
            raise NoduleError(f"{chosen} needs a `modbus` or `opcua` output in the line file, for the signal.")
        from_files = self._sources[0][0].triggers == ("frame",)
        if from_files and setup.faces > 1 and not setup.plate.id:
            raise NoduleError("A plate has several faces, so the line file needs `id` under [plate] to join its files.")
        if from_files and self.endless and setup.plate.id and not setup.plate.faces and len(setup.cameras) == 1:
            raise NoduleError(
                "With `id`, a watched folder needs `faces` under [plate] in the line file, even if it is 1. "
                "Otherwise a plate could pass before its other pictures arrive."
            )
        if options.every and self.trigger != "frame":
            log.warning("--every is not used: the trigger picks the pictures. It applies with --trigger frame.")

    def _new_trigger(self, camera: CameraSetup, context: Context, count: Callable[[Frame], int | None]) -> Trigger:
        if self.trigger == "passage":
            return Passage(load_file(camera.belt, context.card.intensity)[0] if camera.belt else None)
        if self.trigger == "plc":
            return OnSignal(self.plc, EachPicture(count, once_a_cycle=True))
        return EachPicture(count, once_a_cycle=self._options.every > 0 or self._sources[0][0].triggered)

    def _counted(self, frames: Iterable[Frame], context: Context) -> Iterator[Frame]:
        for frame in frames:
            self.skipped += frame.skipped
            yield frame
        if context.stop.is_set():  # a stop is no end of the source, so the trigger must not sum up
            yield IDLE

    def _merged(self, streams: list[Iterator[Frame]]) -> Iterator[Frame]:
        if self.endless or len(streams) == 1:
            return (frame for turn in zip_longest(*streams, fillvalue=IDLE) for frame in turn)
        return heapq.merge(*streams, key=lambda frame: (self._setup.plate.id_of(frame.name) or "", frame.seconds))


def _is_on_disk(frame: Frame) -> bool:
    return frame.file is not None and stamp_of(frame.name) == frame.file.stamp


def _from_camera(frames: Iterable[Frame], camera: CameraSetup | None) -> Iterator[Frame]:
    for frame in frames:
        yield frame if frame is IDLE or camera is None else frame._replace(camera=camera.name)
