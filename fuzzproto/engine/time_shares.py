"""Shares the time of a run among the ways to play a case, so that the costly ones cannot take all of it."""

from enum import Enum, auto

_COSTLY = 4  # times what another case takes


class Way(Enum):
    WHOLE = auto()  # on a connection of its own
    TO_THE_END = auto()  # in part; but if its mutation is accepted, with all the later legs
    TRANSACTION = auto()  # in part
    LOGIN = auto()  # in part, and with a changed login, so that no other case can use its connection


_WHOLE_SHARE, _END_SHARE, _LOGIN_SHARE = 0.1, 0.25, 0.3


class TimeShares:
    def __init__(self) -> None:
        self._all = self._whole = self._to_the_end = self._login = 0.0  # seconds
        self._cases = self._login_cases = 1
        self._last = Way.WHOLE

    @property
    def is_whole_due(self) -> bool:
        return self._whole < _WHOLE_SHARE * self._all

    @property
    def may_go_on(self) -> bool:
        return self._to_the_end <= _END_SHARE * self._all

    @property
    def may_change_login(self) -> bool:
        if self._login <= _LOGIN_SHARE * self._all:
            return True
        others = (self._all - self._login - self._whole - self._to_the_end) / self._cases
        return self._cases > 1 and self._login / self._login_cases < _COSTLY * others

    def charge(self, way: Way, seconds: float, has_connected: bool = False) -> None:
        """A case that `has_connected` only because the last has used up its connection is put down to that one."""
        payer, self._last = self._last if has_connected else way, way
        self._all += seconds
        if payer is Way.TRANSACTION:
            self._cases += 1
        elif payer is Way.TO_THE_END:
            self._to_the_end += seconds
        elif payer is Way.LOGIN:
            self._login, self._login_cases = self._login + seconds, self._login_cases + 1
        else:
            self._whole += seconds
