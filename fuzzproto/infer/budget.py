"""Limits the work of a search."""

from dataclasses import dataclass, field

LEAST_EFFORT = 0.003  # a service with a smaller share of the work, among hundreds, gets only the cheapest searches


@dataclass(slots=True)
class WorkBudget:
    """Counts work rather than time, so that results are repeatable. A unit is about one CRC of a short message."""

    left: float
    _whole: float = field(init=False)

    def __post_init__(self) -> None:
        self._whole = self.left

    def renew(self) -> None:
        self.left = self._whole

    def spend(self, units: float) -> bool:
        """Returns whether the budget allows this work. If not, it allows no other work either."""
        self.left -= units
        return self.left >= 0

    @property
    def is_spent(self) -> bool:
        return self.left <= 0
