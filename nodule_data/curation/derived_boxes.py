"""The boxes of a flip or a tile, which take no memory of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from nodule_data.dataset.model import Box, Transform


class DerivedBoxes(Sequence[Box]):
    """Stands for a tuple. Each box is worked out from the original's whenever it is read.

    msgspec needs `enc_hook=tuple` to encode it.
    """

    __slots__ = ("_derive", "_originals", "_transform")

    def __init__(self, derive: Callable[[Box, Transform], Any], originals: Sequence[Box], transform: Transform) -> None:
        self._derive, self._originals, self._transform = derive, originals, transform

    def __len__(self) -> int:
        return len(self._originals)

    def __iter__(self) -> Iterator[Box]:
        return (self._derive(box, self._transform) for box in self._originals)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index] if isinstance(index, slice) else self._derive(self._originals[index], self._transform)

    def __add__(self, other: Iterable[Box]) -> tuple[Box, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Box]) -> tuple[Box, ...]:
        return (*other, *self)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))
