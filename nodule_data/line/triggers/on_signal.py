"""The trigger `plc`: each signal takes the first picture that arrives after it."""

import time
from collections.abc import Iterable, Iterator

from nodule_data.line.frame import IDLE, Frame
from nodule_data.line.handshake import Handshake
from nodule_data.line.triggers.each_picture import EachPicture
from nodule_data.line.triggers.trigger import Trigger

PICTURE_WAIT_S = 1.0  # a later picture may show another plate


class OnSignal(Trigger):
    def __init__(self, plc: Handshake, new_pictures: EachPicture) -> None:
        self._signals, self._new_pictures = plc.listen(), new_pictures

    def plates(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        return self._new_pictures.plates(self._signalled(frames))

    def _signalled(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        signals = self._signals
        for frame in frames:
            while signals and time.monotonic() - signals[0].time > PICTURE_WAIT_S:
                signal = signals.popleft()
                cause = "no picture was taken within a second of the PLC's signal."
                yield Frame(f"signal {signal.number}", error=cause, id=signal.id, signal=signal.number)
            if frame.pixels is not None and signals and frame.seconds >= signals[0].time:
                signal = signals.popleft()
                yield frame._replace(id=signal.id or frame.id, signal=signal.number)
            else:
                yield frame if frame.error else IDLE
