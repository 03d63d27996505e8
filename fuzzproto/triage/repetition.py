"""Reduces a failure that builds up over many cases to one case, played many times.

The reducer would try to leave out each of them in turn, and every trial is as long as the whole.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from fuzzproto.session.case import Case

_MANY = 32  # cases
_MOST_CANDIDATES = 3


def as_repetition(
    cases: Sequence[Case], clean: Case, needed: Callable[[tuple[Case, ...]], int | None]
) -> tuple[Case, ...] | None:
    """`needed` plays cases on a fresh target, and says after how many it has failed. None if it has not."""
    if len(cases) < _MANY:
        return None
    by_content = {case.connections: case for case in reversed(cases)}
    commonest = (by_content[sent] for sent, _ in Counter(case.connections for case in cases).most_common(1))
    candidates = {case.connections: case for case in (clean._replace(number=cases[-1].number), cases[-1], *commonest)}
    connections = sum(len(case.connections) for case in cases)
    for case in list(candidates.values())[:_MOST_CANDIDATES]:
        count = needed((case,) * 2 * connections)  # with room for the probes that went with the original
        if count and count >= _MANY:
            return (case,) * count
    return None
