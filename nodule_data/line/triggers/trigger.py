"""What every trigger offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from nodule_data.line.frame import Frame


class Trigger(ABC):
    repeated = 0  # frames that were passed over because they showed the same as the one before
    healthy = True  # it would notice a plate

    @abstractmethod
    def plates(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """A frame for each plate, and every error. Any other frame becomes IDLE, so that the line keeps its beat."""
