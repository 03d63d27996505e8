"""The searches that all reduction is made of.

A search is a generator: it yields a candidate, and is sent whether that still has the effect. So it plays nothing
itself, and a stage can hand its candidates to the loop one at a time.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import TypeAlias, TypeVar

Candidate = TypeVar("Candidate")
_Result = TypeVar("_Result")
_Item = TypeVar("_Item")

Search: TypeAlias = Generator[Candidate, bool, _Result]
Accept: TypeAlias = Callable[[_Item], Search[Candidate, bool]]  # tries one value, and keeps it if it has the effect


def run_search(search: Search[Candidate, None], has_effect: Callable[[Candidate], bool]) -> None:
    with suppress(StopIteration):
        candidate = next(search)
        while True:
            candidate = search.send(has_effect(candidate))


def fewest(items: tuple[_Item, ...], accept: Accept[tuple[_Item, ...], Candidate]) -> Search[Candidate, None]:
    """Takes out ever smaller stretches, the later ones first, since those depend on the earlier."""
    stretch = len(items)
    while items and stretch:
        end = len(items)
        while end:
            start = max(0, end - stretch)
            if (yield from accept(items[:start] + items[end:])):
                items = items[:start] + items[end:]
            end = start
        stretch = 0 if stretch == 1 else (min(stretch, len(items)) + 1) // 2


def smallest(low: int, high: int, accept: Accept[int, Candidate]) -> Search[Candidate, None]:
    """`high` is known to be accepted. One less is tried first, which settles an exact size at once."""
    trial = high - 1
    while low < high:
        if (yield from accept(trial)):
            high = trial
        else:
            low = trial + 1
        trial = min((low + high) // 2, 4 * low + 16)


def first_accepted(items: Iterable[_Item], accept: Accept[_Item, Candidate]) -> Search[Candidate, None]:
    for item in items:
        if (yield from accept(item)):
            return
