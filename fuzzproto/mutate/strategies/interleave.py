"""Round robin over lists of unequal sizes, by arithmetic."""

from bisect import bisect_right
from collections.abc import Sequence


class Interleave:
    """The first item of every list, then the second of every list that has one, and so on."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.total = 0
        self._starts: list[int] = []
        self._stages: list[tuple[int, list[int]]] = []  # the first round of a stage, and the lists that last through it
        remaining, depth = list(range(len(sizes))), 0
        for size in sorted(set(sizes) - {0}):
            remaining = [index for index in remaining if sizes[index] >= size]
            self._starts.append(self.total)
            self._stages.append((depth, remaining))
            self.total += (size - depth) * len(remaining)
            depth = size

    def locate(self, number: int) -> tuple[int, int]:
        """The list that item `number` comes from, and its index there."""
        stage = bisect_right(self._starts, number) - 1
        depth, remaining = self._stages[stage]
        rounds, turn = divmod(number - self._starts[stage], len(remaining))
        return remaining[turn], depth + rounds
