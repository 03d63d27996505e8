"""Skips cases like those that keep failing, so that one shallow bug does not eat the run.

It only backs off: ever fewer of them are played, and one that passes opens the way again.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from fuzzproto.session.case import Case
from fuzzproto.session.edits import Change, Repeat, Shift, Splice

_ALIKE, _RELATED = 2, 6  # failures in a row, before the skipping starts
_COSTLY = 4  # what a hang or a spike counts for, since it takes so much longer than a crash
_MOST_SKIPPED = 255  # in a row


@dataclass(slots=True)
class _Streak:
    failures: int = 0
    to_skip: int = 0


class CrashBackoff:
    def __init__(self) -> None:
        self._streaks: dict[tuple[int, Hashable], _Streak] = {}

    @property
    def is_idle(self) -> bool:
        """Whether it has nothing against any case."""
        return not self._streaks

    def avoids(self, case: Case) -> bool:
        if not self._streaks or case.is_required:
            return False
        for key in _keys(case):
            if (streak := self._streaks.get(key)) and streak.to_skip:
                streak.to_skip -= 1
                return True
        return False

    def is_suspicious_of(self, case: Case) -> bool:
        return bool(self._streaks) and any(key in self._streaks for key in _keys(case))

    def passed(self, case: Case) -> None:
        for key in _keys(case) if self._streaks else ():
            self._streaks.pop(key, None)

    def failed(self, case: Case, is_costly: bool) -> None:
        for key in _keys(case):
            streak = self._streaks.setdefault(key, _Streak())
            threshold, _ = key
            streak.failures += _COSTLY if is_costly else 1
            streak.to_skip = min(_MOST_SKIPPED, 2 ** min(9, max(0, streak.failures - threshold + 1)) - 1)


def _keys(case: Case) -> list[tuple[int, Hashable]]:
    keys: list[tuple[int, Hashable]] = []
    for move in case.moves:
        for token, change in move.edits:
            keys += ((_ALIKE, (move.leg_id, token, _sort_of(change))), (_RELATED, (move.leg_id, token, case.family)))
    return keys or [(_RELATED, (case.session, case.leg, case.family))]


def _sort_of(change: Change) -> Hashable:
    match change:
        case Splice(pattern, size, start, _):
            return pattern[:1], size.bit_length(), start == 0
        case Repeat(times):
            return times.bit_length()
        case Shift(delta):
            return "shift", delta > 0, delta.bit_length()
