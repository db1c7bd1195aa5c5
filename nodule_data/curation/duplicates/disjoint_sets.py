"""Sets of positions that can be merged. SciPy has them too, but takes as long to import as a small search takes."""


class DisjointSets:
    """Every number starts in a set of its own. `sets[number]` is the lowest number in its set."""

    def __init__(self) -> None:
        self._lower: dict[int, int] = {}

    def __getitem__(self, number: int) -> int:
        while (lower := self._lower.get(number)) is not None:
            self._lower[number] = self._lower.get(lower, lower)  # halves the way for the next time
            number = self._lower[number]
        return number

    def merge(self, first: int, second: int) -> bool:
        """Whether the two were in different sets until now."""
        low, high = sorted((self[first], self[second]))
        if low != high:
            self._lower[high] = low
        return low != high
