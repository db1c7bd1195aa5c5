"""What the engine asks of an output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from nodule_data.line.grader import Result


class Output(ABC):
    """Its constructor refuses bad settings, so that the line does not start with them."""

    folders: Sequence[Path] = ()  # those that it saves pictures in

    def start(self) -> None:  # noqa: B027  (most outputs have nothing to do)
        """Called once, before the first plate."""

    @abstractmethod
    def send(self, result: Result) -> None:
        """Called for each plate in turn, errors included. The next plate waits for it."""

    def close(self, completed: bool) -> None:  # noqa: B027  (most outputs have nothing to do)
        """Called once at the end. `completed` is false if the line failed, or was broken off before its end."""
