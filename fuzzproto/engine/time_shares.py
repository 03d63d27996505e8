"""Shares the time of a run among the ways to play a case, so that the costly ones cannot take all of it."""

from enum import Enum, auto

from fuzzproto.stages.running_median import running_median

_COSTLY = 6  # times what the usual case takes on a kept connection
_SMALLEST_WINDOW, _LARGEST_WINDOW, _WINDOW_SECONDS = 8, 64, 0.15


class Way(Enum):
    WHOLE = auto()  # on a connection of its own
    TO_THE_END = auto()  # in part; but if its mutation is accepted, with all the later legs
    TRANSACTION = auto()  # in part
    OWN_CONNECTION = auto()  # it cannot share one, since it changes the login, logs out, or needs several


_WHOLE_SHARE, _END_SHARE, _OWN_SHARE = 0.1, 0.2, 0.25


class TimeShares:
    def __init__(self) -> None:
        self._all = self._whole = self._to_the_end = self._own = 0.0  # seconds
        self._own_cases = 1
        self._last = Way.WHOLE
        self._usual = _WINDOW_SECONDS / _LARGEST_WINDOW  # a running median of the seconds that a case takes
        self._shared = self._usual  # and of those on a kept connection

    @property
    def window(self) -> int:
        """How many cases are sorted together. They all come from one stage, so a slow target gets fewer."""
        return max(_SMALLEST_WINDOW, min(_LARGEST_WINDOW, int(_WINDOW_SECONDS / self._usual)))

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
        return self._own / self._own_cases < _COSTLY * self._shared

    def charge(self, way: Way, seconds: float, has_connected: bool = False) -> None:
        """`has_connected` says that the seconds include opening a connection, and logging in."""
        replaces_connection = has_connected and way is not Way.OWN_CONNECTION  # the last case has used it up, and pays
        payer = self._last if replaces_connection else way
        self._last = way
        self._all += seconds
        self._usual = running_median(self._usual, seconds)
        if way is Way.TRANSACTION and not has_connected:
            self._shared = running_median(self._shared, seconds)
        if payer is Way.TO_THE_END:
            self._to_the_end += seconds
        elif payer is Way.OWN_CONNECTION:
            self._own, self._own_cases = self._own + seconds, self._own_cases + has_connected
        elif payer is Way.WHOLE:
            self._whole += seconds
