"""Special strings: format strings, path traversals, NULs, invalid UTF-8, empty values and dictionary words."""

from collections.abc import Iterator

from fuzzproto.mutate.heuristics.base import TokenHeuristic, is_open_value, is_value
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import Change, Splice, append, insert, overwrite, replace


def _instead_and_beside(offset: int | None, *values: bytes) -> tuple[Change, ...]:
    """Each value instead of the token, and beside it, where a check of the token's start or end still passes."""
    return tuple(change for value in values for change in (replace(value), insert(value, offset)))


_FORMAT_STRINGS = _instead_and_beside(
    None, b"%s%s%s%s%n%n%n%n", b"%n", b"%s" * 64, b"%x" * 64, b"%9999$s", b"%99999d", b"%", b"%25n%25s", b"{0}{1}{x}"
)
# Each names a file that does not exist, because a target that follows one may write to it or delete it.
_TRAVERSALS = _instead_and_beside(
    0,
    *(
        step * 10 + b"fuzzproto-probe"
        for step in (b"../", b"/../", b"..\\", b"%2e%2e%2f", b"....//", b"\xc0\xae\xc0\xae/")
    ),
    b"../fuzzproto-probe",
    b"/fuzzproto-probe",
    b"./" * 2100,
    b"a/" * 2100,
)
_HIGH_BYTES = _instead_and_beside(
    None,
    b"\xff",
    b"\x80",  # a continuation with no start
    b"\xe2\x82",  # a character cut short
    b"\xc0\x80",  # an overlong NUL
    b"\xed\xa0\x80",  # a surrogate
    b"\xf4\x90\x80\x80",  # past the last code point
    b"\xf0\x9f\x98\x80",
    b"\xef\xbb\xbf",
    b"\xc4\xb0\xc3\x9f" * 8,  # letters that change size with their case
    b"\xff\xfe" * 20,
)


def _empty(info: FieldInfo) -> Iterator[Change]:
    yield replace(b"")
    if info.is_text:
        yield from (replace(b" "), replace(b'""'))


def _nuls(info: FieldInfo) -> Iterator[Change]:
    size = len(info.data)
    yield from (append(b"\0"), insert(b"\0", 0), insert(b"\0", size // 2), replace(b"\0"), Splice(b"\0", size))
    yield append(b"\0" + b"A" * 300)  # long for memcpy, short for strlen
    if info.is_text:
        yield from (append(b"%00"), append(b"\\u0000"))


def _high_bytes(info: FieldInfo) -> Iterator[Change]:
    yield from _HIGH_BYTES
    if info.data:
        yield overwrite(bytes([info.data[0] | 0x80]), 0)


FORMAT_STRING = TokenHeuristic("format-string", 2, is_open_value, lambda info: _FORMAT_STRINGS)
PATH_TRAVERSAL = TokenHeuristic(
    "path-traversal", 1, lambda info: is_value(info) and info.is_text, lambda info: _TRAVERSALS
)
EMPTY = TokenHeuristic("empty", 1, is_value, _empty)
NUL = TokenHeuristic("nul", 1, is_open_value, _nuls)
HIGH_BYTES = TokenHeuristic("high-bytes", 1, is_open_value, _high_bytes)
DICTIONARY = TokenHeuristic(
    "dictionary", 3, lambda info: bool(info.dictionary), lambda info: map(replace, info.dictionary)
)
