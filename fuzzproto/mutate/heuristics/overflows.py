"""Buffer overflows: very long values, and values of about a common buffer's size."""

from collections.abc import Iterator
from random import Random

from fuzzproto.mutate.heuristics.base import TokenHeuristic, is_open_value
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import Change, Splice
from fuzzproto.session.model import Kind

_LONG_SIZES = (600, 5000, 150, 20_000, 70_000)
_HUGE_SIZE = 1_100_000
_BUFFER_SIZES = (
    256,
    1024,
    128,
    64,
    512,
    4096,
    32,
    2048,
    16,
    8192,
    100,
    1000,
    80,
    200,
    260,
    500,
    1500,
    8,
    16384,
    32768,
    65536,
)
# A limit is off by one in either direction, and a terminator or prefix of up to two bytes may count toward it.
_EXACT_SIZES = tuple(size + off for offs in ((0, -1, 1), (-2, 2)) for size in _BUFFER_SIZES for off in offs)
_FILLED = {size: Splice(b"A", size) for size in _EXACT_SIZES}


def can_grow(info: FieldInfo) -> bool:
    return is_open_value(info) or (info.kind is Kind.GROUP and (info.is_text or not info.holds_derived))


def resized(info: FieldInfo, size: int) -> Splice:
    """Fills a value with so many bytes. A line or a larger group is padded before its terminator instead."""
    if is_open_value(info):
        return _FILLED.get(size) or Splice(b"A", size)
    at = -info.tail or None
    return Splice(b"A", max(0, size - len(info.data)), at, at)


def _long_runs(info: FieldInfo) -> Iterator[Change]:
    is_number = info.kind is Kind.NUMBER
    for size in _LONG_SIZES:
        yield Splice(b"9" if is_number else b"A", size)
        yield Splice(b"0", size, 0, 0) if is_number else Splice(b"A", size, None)
    yield resized(info, len(info.data) + info.fit) if info.fit < _HUGE_SIZE else Splice(b"A", _HUGE_SIZE)
    for pattern in (b"%41", b"\xc3\xa9", b"\\", b"A.") if info.is_text else (b"\xff", b"\0"):
        yield Splice(pattern, 3000)  # text that grows or shrinks when it is decoded


def _exact_sizes(info: FieldInfo) -> Iterator[Change]:
    return (resized(info, size) for size in _EXACT_SIZES)


def _any_size(info: FieldInfo, random: Random) -> Change:
    size = int(2 ** random.uniform(2, 13))
    return Splice(random.choice((b"A", b"9", b"/", b" ", b"%", b"\xff")), size, random.choice((0, None)))


LONG_RUN = TokenHeuristic("long-run", 3, is_open_value, _long_runs, _any_size)
EXACT_SIZE = TokenHeuristic("exact-size", 3, can_grow, _exact_sizes)
