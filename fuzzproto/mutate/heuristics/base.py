"""The two kinds of heuristic: one changes a token, the other how legs are ordered and delivered."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzproto.mutate.sites import FieldInfo, MessageSite, Seeds
from fuzzproto.session.case import Moves
from fuzzproto.session.edits import Change
from fuzzproto.session.model import Kind

_NO_VALUES = (Kind.DELIMITER, Kind.LENGTH, Kind.COUNT, Kind.CHECKSUM, Kind.PADDING)


@dataclass(frozen=True, eq=False)
class TokenHeuristic:
    """`changes` lists what to try on a token, likeliest first. `draw` makes a random one, for the random strategy."""

    name: str
    weight: float
    applies: Callable[[FieldInfo], bool]
    changes: Callable[[FieldInfo], Iterable[Change]]
    draw: Callable[[FieldInfo, Random], Change] | None = None
    _known: dict[FieldInfo, tuple[Change, ...]] = field(default_factory=dict, repr=False)

    def variants(self, info: FieldInfo) -> tuple[Change, ...]:
        """The changes that alter the token and can be sent. Those that overflow a length come last."""
        if info not in self._known:
            size = len(info.data)
            growths = {change: change.growth(size) for change in self.changes(info)} if self.applies(info) else {}
            useful = [
                change
                for change, growth in growths.items()
                if growth <= info.room and (growth or change.apply(info.data, info.codec) != info.data)
            ]
            if info.fit < info.room:
                useful.sort(key=lambda change: growths[change] > info.fit)
            self._known[info] = tuple(useful)
        return self._known[info]


@dataclass(frozen=True, eq=False)
class LegHeuristic:
    """`options` numbers the ways to apply it at a leg, likeliest first. `arrange` builds the connections for one."""

    name: str
    weight: float
    options: Callable[[Seeds, MessageSite], Sequence[int]]
    arrange: Callable[[Seeds, MessageSite, int], tuple[Moves, ...]]


Heuristic = TokenHeuristic | LegHeuristic


def is_value(info: FieldInfo) -> bool:
    """A leaf that carries data, or a field of several such as a path."""
    if info.kind is Kind.GROUP:
        is_field = info.is_text and not info.is_leg and not info.holds_derived
        return is_field and not info.data.endswith((b"\n", b"\r"))
    return info.kind not in _NO_VALUES


def is_open_value(info: FieldInfo) -> bool:
    """A value that may hold text: not a binary number."""
    return is_value(info) and (info.is_text or info.codec is None)


def is_leaf_with_bytes(info: FieldInfo) -> bool:
    return info.kind is not Kind.GROUP and bool(info.data)


def spread(size: int, most: int) -> list[int]:
    """At most `most` offsets below `size`: all of them, or else both ends and an even sample of the middle."""
    if size <= most:
        return list(range(size))
    head, tail = most // 2, most // 8
    step = -(-(size - head - tail) // (most - head - tail))
    return [*range(head), *range(head, size - tail, step), *range(size - tail, size)]
