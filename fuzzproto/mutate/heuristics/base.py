"""The two kinds of heuristic: one changes a token, the other how legs are ordered and delivered."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzproto.mutate.seeds import Seeds, Shape, Spot
from fuzzproto.session.case import Connection
from fuzzproto.session.edits import Change
from fuzzproto.session.model import Kind

_DERIVED_NUMBERS = (Kind.LENGTH, Kind.COUNT, Kind.CHECKSUM)


@dataclass(frozen=True, eq=False)
class TokenHeuristic:
    """`changes` lists what to try on a token, likeliest first. `draw` makes one up, for the random strategy."""

    name: str
    weight: float
    applies: Callable[[Shape], bool]
    changes: Callable[[Shape], Iterable[Change]]
    draw: Callable[[Shape, Random], Change] | None = None
    _known: dict[Shape, tuple[Change, ...]] = field(default_factory=dict, repr=False)

    def variants(self, shape: Shape) -> tuple[Change, ...]:
        """The changes that alter the token and can be sent. Those that overflow a length come last."""
        if shape not in self._known:
            size = len(shape.data)
            growths = {change: change.growth(size) for change in self.changes(shape)} if self.applies(shape) else {}
            useful = [
                change
                for change, growth in growths.items()
                if growth <= shape.room and (growth or change.apply(shape.data, shape.codec) != shape.data)
            ]
            if shape.fit < shape.room:
                useful.sort(key=lambda change: growths[change] > shape.fit)
            self._known[shape] = tuple(useful)
        return self._known[shape]


@dataclass(frozen=True, eq=False)
class LegHeuristic:
    """`options` numbers the ways to apply it at a leg, likeliest first. `arrange` builds the connections for one."""

    name: str
    weight: float
    options: Callable[[Seeds, Spot], Sequence[int]]
    arrange: Callable[[Seeds, Spot, int], tuple[Connection, ...]]


Heuristic = TokenHeuristic | LegHeuristic


def is_value(shape: Shape) -> bool:
    """A leaf that carries data, or a field of several such as a path."""
    if shape.kind is Kind.GROUP:
        is_field = shape.is_text and not shape.is_leg and not shape.holds_derived
        return is_field and not shape.data.endswith((b"\n", b"\r"))
    return shape.kind is not Kind.DELIMITER and shape.kind not in _DERIVED_NUMBERS


def is_open_value(shape: Shape) -> bool:
    """A value that may hold text: not a binary number."""
    return is_value(shape) and (shape.is_text or shape.codec is None)


def is_leaf_with_bytes(shape: Shape) -> bool:
    return shape.kind is not Kind.GROUP and bool(shape.data)


def spread(size: int, most: int) -> list[int]:
    """Offsets into so many bytes: all of them, or else both ends and an even sample of the middle."""
    if size <= most:
        return list(range(size))
    head, tail = most // 2, most // 8
    step = -(-(size - head - tail) // (most - head - tail))
    return [*range(head), *range(head, size - tail, step), *range(size - tail, size)]
