"""Shares the time of a run among the ways to play a case, so that the costly ones cannot take all of it."""

from enum import Enum, auto

_COSTLY = 4  # times what another case takes


class Way(Enum):
    WHOLE = auto()  # on a connection of its own
    TO_THE_END = auto()  # in part; but if its mutation is accepted, with all the later legs
    TRANSACTION = auto()  # in part
    OWN_CONNECTION = auto()  # it cannot share one, since it changes the login, logs out, or needs several


_WHOLE_SHARE, _END_SHARE, _OWN_SHARE = 0.1, 0.2, 0.25


class TimeShares:
    def __init__(self) -> None:
        self._all = self._whole = self._to_the_end = self._own = 0.0  # seconds
        self._cases = self._own_cases = 1
        self._last = Way.WHOLE

    @property
    def is_whole_due(self) -> bool:
        return self._whole < _WHOLE_SHARE * self._all

    @property
    def may_go_on(self) -> bool:
        return self._to_the_end <= _END_SHARE * self._all

    @property
    def may_end_connection(self) -> bool:
        if self._own <= _OWN_SHARE * self._all:
            return True
        others = (self._all - self._own - self._whole - self._to_the_end) / self._cases
        return self._cases > 1 and self._own / self._own_cases < _COSTLY * others

    def charge(self, way: Way, seconds: float, has_connected: bool = False) -> None:
        """A case that `has_connected` only because the last has used up its connection is put down to that one."""
        payer, self._last = self._last if has_connected else way, way
        self._all += seconds
        if payer is Way.TRANSACTION:
            self._cases += 1
        elif payer is Way.TO_THE_END:
            self._to_the_end += seconds
        elif payer is Way.OWN_CONNECTION:
            self._own, self._own_cases = self._own + seconds, self._own_cases + 1
        else:
            self._whole += seconds
