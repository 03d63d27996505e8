"""Finds bytes that are written as text: base64, hex and percent-encoding."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from fuzzproto.infer.encoded.compressed import is_compressed
from fuzzproto.infer.encoded.region import PREFIX_BITS, Region, plainness, prefix_codecs
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.session.encodings import decoded, encoding_named, family_of

_DIGITS = re.compile(rb"[A-Za-z0-9+/_-]{6,}+={0,2}")
_HEX_DIGITS = re.compile(rb"[0-9a-f]{8,}+|[0-9A-F]{8,}+")
_ESCAPED = re.compile(rb"(?<![\w.~+*%-])[\w.~+*-]*+(?:%[0-9A-Fa-f]{2}[\w.~+*-]*+)++")
_WORDS = re.compile(rb"[A-Z]?[a-z_/-]+[0-9]*")
_SEPARATOR = re.compile(rb"[/_-]")
_LEAST_ESCAPED = 8  # bytes; a shorter word with an escape turns up by chance
_MOST_RUNS = 200
_NEIGHBOURS = 4  # bytes of a binary message that may happen to be digits too, on each side
_SURROUNDINGS = 4  # bytes beside a run that bear on its reading, such as a length
_LONGEST_REMEMBERED = 200
_LEAST_BITS = 13.0
_PADDING_BITS = 6.0


def ascii_regions(data: bytes, familiar: Sequence[str] = ()) -> Iterator[Region]:
    """A name or a random id is valid base64 or hex too, so what it decodes to has to look like a message.

    In an encoding that is `familiar` from other messages, it is enough that a length stands in front.
    """
    for run in islice(_ESCAPED.finditer(data) if b"%" in data else (), _MOST_RUNS):
        if len(run[0]) >= _LEAST_ESCAPED or data[run.start() - 1 : run.start()] in (b"=", b"/"):
            yield _percent(data, *run.span())
    for run in islice(_DIGITS.finditer(data), _MOST_RUNS):
        if run[0].islower() and run[0].isalpha() and not _HEX_DIGITS.fullmatch(run[0]):  # the commonest case
            continue
        start = max(0, run.start() - _SURROUNDINGS)
        near = data[start : run.end() + _SURROUNDINGS]
        judge = _best_reading if len(near) > _LONGEST_REMEMBERED else _remembered_reading
        if best := judge(near, run.start() - start, run.end() - start, tuple(familiar)):
            yield best._replace(start=best.start + start, end=best.end + start)


def _best_reading(data: bytes, start: int, end: int, familiar: tuple[str, ...]) -> Region | None:
    readings = (_in_variant(data, region, familiar) for region in _readings(data, start, end))
    scored = [(_evidence(data, each, familiar, _is_counted(data, each)), each) for each in readings]
    return best[1] if scored and (best := max(scored))[0] >= _LEAST_BITS else None


_remembered_reading = lru_cache(maxsize=4096)(_best_reading)  # the same names recur in message after message


def counted_region(data: bytes, start: int, end: int, familiar: Sequence[str]) -> Region | None:
    """For a value whose bounds are known from its length."""
    if _ESCAPED.fullmatch(data[start:end]):
        return _percent(data, start, end)
    if not _DIGITS.fullmatch(data, start, end):
        return None
    readings = (*_canonical(data, start, end, ("hex", "HEX")), *_base64(data, start, end))
    scored = [(_evidence(data, _in_variant(data, each, familiar), familiar, True), each) for each in readings]
    return _in_variant(data, best[1], familiar) if scored and (best := max(scored))[0] >= _LEAST_BITS else None


def _is_counted(data: bytes, region: Region) -> bool:
    return bool(prefix_codecs(data, region.start, region.end - region.start))


def _percent(data: bytes, start: int, end: int) -> Region:
    name = "percent-plus" if b"+" in data[start:end] else "percent"
    return Region(start, end, name, encoding_named(name).decode(data[start:end]))


def _places(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """A run in text is bounded by its delimiters. In binary data it may have taken in a length or a type."""
    around = data[max(0, start - 2) : start] + data[end : end + 2]
    is_in_text = text_end(around, 0, len(around)) == len(around)
    slack = range(1 if is_in_text else _NEIGHBOURS + 1)
    return [(start + left, end - right) for left in slack for right in slack if start + left < end - right - 3]


def _readings(data: bytes, start: int, end: int) -> Iterator[Region]:
    for digits in _HEX_DIGITS.finditer(data, start, end):
        is_whole_word = not (data[start : digits.start()][-1:] + data[digits.end() : end][:1]).isalnum()
        for first, last in _places(data, start, end):
            if digits.start() <= first and last <= digits.end():
                yield from _canonical(data, first, last, ("hex", "HEX"))
        if is_whole_word:
            yield from _canonical(data, *digits.span(), ("hex", "HEX"))
    parts = [(mark.end(), end) for mark in _SEPARATOR.finditer(data, start, min(end, start + 64))]  # as in a path
    for first, last in (*_places(data, start, end), *parts[-_NEIGHBOURS:]):
        yield from _base64(data, first, last)


def _base64(data: bytes, start: int, end: int) -> Iterator[Region]:
    family = "base64url" if b"-" in data[start:end] or b"_" in data[start:end] else "base64"
    return _canonical(data, start, end, (family, f"{family}-unpadded"))


def _canonical(data: bytes, start: int, end: int, names: tuple[str, str]) -> Iterator[Region]:
    if plain := decoded(names[0], data[start:end]):
        fitting = (name for name in names if encoding_named(name).encode(plain) == data[start:end])
        yield from islice((Region(start, end, name, plain) for name in fitting), 1)


def _in_variant(data: bytes, region: Region, familiar: Sequence[str]) -> Region:
    """A short value often fits several variants of an encoding."""
    alike = (name for name in familiar if family_of(name) == family_of(region.encoding))
    fitting = (name for name in alike if encoding_named(name).encode(region.plain) == data[region.start : region.end])
    return region._replace(encoding=next(fitting, region.encoding))


def _evidence(data: bytes, region: Region, familiar: Sequence[str], is_counted: bool) -> float:
    start, end, encoding, plain = region
    written = data[start:end]
    if is_compressed(plain):
        return 4 * _LEAST_BITS + len(plain)
    bits = plainness(plain) + PREFIX_BITS * is_counted
    if is_counted and encoding in familiar and not _WORDS.fullmatch(written):
        return max(bits, 0) + _LEAST_BITS
    if encoding in ("hex", "HEX"):
        return bits - len(plain) * (1.5 if written.isdigit() else 0) if len(set(written)) > 2 else -100
    if written.endswith(b"="):
        return bits + _PADDING_BITS
    lower = sum(map(written[:64].count, b"abcdefghijklmnopqrstuvwxyz")) / len(written[:64])
    return bits if 0.1 < lower < 0.8 else -100  # otherwise it is a word
