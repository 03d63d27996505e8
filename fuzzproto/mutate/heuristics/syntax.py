"""Parse errors: broken punctuation, and bytes that are missing, wrong or repeated."""

from collections.abc import Iterator
from random import Random

from fuzzproto.mutate.heuristics.base import TokenHeuristic, is_leaf_with_bytes, is_open_value, spread
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import Change, Repeat, Splice, append, insert, overwrite, replace, truncate
from fuzzproto.session.model import Kind

_OTHER_DELIMITERS = tuple(
    map(replace, (b"\n", b"\r", b"\0", b" ", b"\t", b"\r\n", b"\r\n ", b":", b",", b";", b"=", b"/", b"\\"))
)
_STRAY_DELIMITERS = tuple(map(append, (b"\r\n", b" x", b"\r", b",", b"=", b"%", b"\\")))
_PAIRS = (b"[]", b"{}", b"()", b"<>")
_BRACKETS = (
    *(Splice(pair[:1], depth, 0, 0) for depth in (200, 1, 20_000) for pair in _PAIRS),
    *(change for quote in (b'"', b"'") for change in (insert(quote, 0), append(quote), append(quote + b"\\"))),
    *(append(pair[1:] * depth) for depth in (1, 200) for pair in _PAIRS),
    *(replace(pair[:1] * 2000 + pair[1:] * 2000) for pair in _PAIRS),
    replace(b'{"a":' * 2000),
    replace(b"<a>" * 2000),
    replace(b'"' * 201),
)
_MANY = (2, 300, 3, 20, 130, 1100, 70_000)
_MOST_REPEATED_BYTES = 300_000


def _delimiters(info: FieldInfo) -> Iterator[Change]:
    if info.kind is Kind.DELIMITER:
        yield from (Repeat(0), Repeat(2))
        yield from _OTHER_DELIMITERS
    else:
        yield from _STRAY_DELIMITERS


def _truncations(info: FieldInfo) -> Iterator[Change]:
    size = len(info.data)
    yield from map(truncate, (size - 1, size // 2, 1))
    if info.is_leg or not info.is_text:
        yield from map(truncate, spread(size, 128 if info.is_leg else 24))


def _bit_flips(info: FieldInfo) -> Iterator[Change]:
    offsets = spread(len(info.data), 3 if info.is_text else 48)
    for bit in (0x80, 0x01, 0x20) if info.is_text else (0x80, 0x01, 0x40, 0x02, 0x20, 0x04, 0x10, 0x08):
        yield from (overwrite(bytes([info.data[at] ^ bit]), at) for at in offsets)


def _any_flip(info: FieldInfo, random: Random) -> Change:
    at = random.randrange(len(info.data))
    return overwrite(bytes([info.data[at] ^ 1 << random.randrange(8)]), at)


_NOISE = Random(0).randbytes(1024)


def _noise(info: FieldInfo) -> Iterator[Change]:
    yield from (Splice(_NOISE, len(info.data)), append(_NOISE[:8]), replace(_NOISE))


def _any_noise(info: FieldInfo, random: Random) -> Change:
    at, noise = random.randint(0, len(info.data)), random.randbytes(random.choice((1, 1, 2, 4, 16, 100)))
    return overwrite(noise, at) if random.random() < 0.7 else insert(noise, at)


def _repeats(info: FieldInfo) -> Iterator[Change]:
    size = len(info.data)
    yield from (Repeat(times) for times in _MANY if times == 2 or size * times <= _MOST_REPEATED_BYTES)
    if size <= info.fit < _MOST_REPEATED_BYTES:
        yield Repeat(info.fit // size + 1)


def _is_text_value(info: FieldInfo) -> bool:
    return info.is_text and is_open_value(info)


def _is_inner_token(info: FieldInfo) -> bool:
    return not info.is_leg and bool(info.data)


DELIMITER = TokenHeuristic(
    "delimiter", 2, lambda info: info.kind is Kind.DELIMITER or _is_text_value(info), _delimiters
)
BRACKETS = TokenHeuristic("brackets", 1, _is_text_value, lambda info: _BRACKETS)
TRUNCATE = TokenHeuristic("truncate", 1, lambda info: len(info.data) > 1, _truncations)
BIT_FLIP = TokenHeuristic("bit-flip", 2, is_leaf_with_bytes, _bit_flips, _any_flip)
RANDOM_BYTES = TokenHeuristic(
    "random-bytes", 2, lambda info: info.kind is not Kind.GROUP or info.is_leg, _noise, _any_noise
)
DROP = TokenHeuristic(
    "drop", 1, lambda info: _is_inner_token(info) and info.kind is not Kind.DELIMITER, lambda info: [Repeat(0)]
)
REPEAT = TokenHeuristic("repeat", 1, _is_inner_token, _repeats)
