"""Disjoint sets. SciPy has them too, but importing it takes longer than splitting a small dataset."""


class Unions:
    """Sets of the numbers below `size`, each known by its smallest member."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def root(self, item: int) -> int:
        parents = self._parents
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    def join(self, first: int, second: int) -> bool:
        """Whether the two were apart."""
        low, high = sorted((self.root(first), self.root(second)))
        self._parents[high] = low
        return low != high

    def roots(self) -> list[int]:
        return [self.root(item) for item in range(len(self._parents))]
