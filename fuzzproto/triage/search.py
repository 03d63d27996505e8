"""The two searches that all reduction is made of."""

from collections.abc import Callable
from typing import TypeVar

_Item = TypeVar("_Item")


def fewest(items: tuple[_Item, ...], accept: Callable[[tuple[_Item, ...]], bool]) -> None:
    """Takes out ever smaller stretches, the later ones first, since those depend on the earlier."""
    stretch = len(items)
    while items and stretch:
        end = len(items)
        while end:
            start = max(0, end - stretch)
            if accept(items[:start] + items[end:]):
                items = items[:start] + items[end:]
            end = start
        stretch = 0 if stretch == 1 else (min(stretch, len(items)) + 1) // 2


def smallest(low: int, high: int, accept: Callable[[int], bool]) -> None:
    """`high` is known to be accepted. One less is tried first, which settles an exact size at once."""
    trial = high - 1
    while low < high:
        low, high = (low, trial) if accept(trial) else (trial + 1, high)
        trial = min((low + high) // 2, 4 * low + 16)
