"""Limits the work of a search."""

from dataclasses import dataclass


@dataclass(slots=True)
class WorkBudget:
    """Counts work rather than time, so that results are repeatable. A unit is about one CRC of a short message."""

    left: float

    def spend(self, units: float) -> bool:
        """Returns whether the budget allows this work. If not, it allows no other work either."""
        self.left -= units
        return self.left >= 0

    @property
    def is_spent(self) -> bool:
        return self.left <= 0
