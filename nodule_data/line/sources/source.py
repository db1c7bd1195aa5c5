"""What every source of pictures offers the engine."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodule_data.inference.card import ModelCard
from nodule_data.line.frame import Frame, Frames
from nodule_data.line.log import LineLog
from nodule_data.line.options import Trigger

POLL_S = 0.02  # how often a source that is waiting looks whether it should stop

# Given a frame's time in a recording, waits until it is due, and tells whether it is still in time to be shown.
Pace = Callable[[float], bool]


@dataclass
class Context:
    """What a source may need from the line that reads it."""

    card: ModelCard  # changes when the model is replaced
    stop: threading.Event
    logbook: LineLog | None = None
    pace: Pace | None = None  # None: recordings are read as fast as they can be graded
    trigger: Trigger = "frame"


class Source(ABC):
    endless = False  # it runs until it is stopped, and does not wait for the line
    folders: Sequence[str] = ()  # those that are read, so that nothing is written into them
    triggers: tuple[Trigger, ...] = ("frame",)  # those that it can work with. The first is the default
    triggered = False  # each frame is meant to be a plate
    healthy = True  # pictures can arrive

    @property
    def already_logged(self) -> int:
        """How many files were skipped, since the log has their plates."""
        return 0

    @abstractmethod
    def frames(self, context: Context) -> Frames:
        """A picture that is lost or unreadable is a frame with an error, and never an exception.

        While it waits, it gives IDLE.
        """

    def abandoned(self) -> list[Frame]:
        """Once `frames` is closed: an error for each plate that was waiting, and that a restart would not find."""
        return []
