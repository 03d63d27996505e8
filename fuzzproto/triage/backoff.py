"""Skips cases like those that keep failing, so that one shallow bug does not eat the run.

It only backs off: ever fewer of them are played, and one that passes opens the way again.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from fuzzproto.session.case import Case
from fuzzproto.session.edits import Change, Repeat, Shift, Splice

_ALIKE, _RELATED = 2, 6  # failures in a row, before the skipping starts
_COSTLY = 4  # what a hang or a spike counts for, since it takes so much longer than a crash
_MOST_SKIPPED, _MOST_RESTRICTED = 255, 15  # in a row


@dataclass(slots=True)
class _Streak:
    failures: int = 0
    to_skip: int = 0


class CrashBackoff:
    def __init__(self) -> None:
        self._streaks: dict[tuple[int, Hashable], _Streak] = {}
        self._restricted: dict[Hashable, _Streak] = {}  # by the token or leg; these are never opened again

    @property
    def is_idle(self) -> bool:
        """Whether it has nothing against any case."""
        return not (self._streaks or self._restricted)

    def avoids(self, case: Case) -> bool:
        if case.is_required:
            return False
        for restriction in self._restrictions(case):
            if restriction.to_skip:
                restriction.to_skip -= 1
                return True
            restriction.to_skip = min(_MOST_RESTRICTED, 2**restriction.failures - 1)
        if not self._streaks:
            return False
        for key in _keys(case):
            if (streak := self._streaks.get(key)) and streak.to_skip:
                streak.to_skip -= 1
                return True
        return False

    def is_suspicious_of(self, case: Case) -> bool:
        return (bool(self._streaks) and any(key in self._streaks for key in _keys(case))) or self.is_restricted(case)

    def restrict(self, case: Case) -> None:
        """For a case that locks us out. Each time, half as many cases that change the same tokens are played."""
        for site in _sites(case):
            streak = self._restricted.setdefault(site, _Streak())
            streak.failures = min(streak.failures + 1, _MOST_RESTRICTED.bit_length())

    def is_restricted(self, case: Case) -> bool:
        return bool(self._restrictions(case))

    def _restrictions(self, case: Case) -> list[_Streak]:
        return [self._restricted[site] for site in _sites(case) if site in self._restricted] if self._restricted else []

    def passed(self, case: Case) -> None:
        for key in _keys(case) if self._streaks else ():
            self._streaks.pop(key, None)

    def failed(self, case: Case, is_costly: bool) -> None:
        for key in _keys(case):
            streak = self._streaks.setdefault(key, _Streak())
            threshold, _ = key
            streak.failures += _COSTLY if is_costly else 1
            streak.to_skip = min(_MOST_SKIPPED, 2 ** min(9, max(0, streak.failures - threshold + 1)) - 1)


def _sites(case: Case) -> list[Hashable]:
    edited: list[Hashable] = [(move.leg_id, edit.token) for move in case.moves for edit in move.edits]
    return edited or [(case.session, case.leg, case.family)]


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
