"""What the solver reports."""

from collections.abc import Iterable
from typing import NamedTuple

from fuzzproto.session.case import Case


class SolverStats(NamedTuple):
    attempts: int = 0  # cases that it has followed
    lost: int = 0  # of those: the leg was not seen to be read, or the attempt crashed or passed a limit
    tried: int = 0  # branches
    solved: int = 0
    confirmed: int = 0  # the solution has reached code that no case before it had

    @classmethod
    def total(cls, parts: Iterable["SolverStats"]) -> "SolverStats":
        return cls(*map(sum, zip(*parts, strict=True)))


class Solution(NamedTuple):
    case: Case
    is_confirmed: bool
