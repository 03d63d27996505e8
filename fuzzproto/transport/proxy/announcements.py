"""Finds the ports that a live message announces, before any connection shows which they are."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.session.numbers import DECIMAL, Codec

_LEAST_PORT, _LONGEST_TEXT, _LONGEST_BINARY = 1024, 8192, 256
_NUMBER = rb"([1-9][0-9]{3,4})(?![\w.,]\w)(?!\w)"
# These surroundings make a port of a number: an address before it, a word such as "port", or bars around it.
_TEXT_FORMS = (
    (re.compile(rb"(?<![0-9,])(?:[0-9]{1,3},){4}([0-9]{1,3},[0-9]{1,3})(?![0-9,])"), Codec("comma")),
    (re.compile(rb"(?:(?i:port)\"?[ =:]{1,2}\"?(?:[0-9]{4,5}-)?|\n[a-z]=[a-z]+ |\|(?=[0-9]+\|))" + _NUMBER), DECIMAL),
    (re.compile(rb"(?i:port)=" + _NUMBER), DECIMAL),
)
_ANY_NUMBER = re.compile(rb"(?<![\w.])" + _NUMBER)
_BINARY_FORMS = (Codec("be", 2), Codec("le", 2))


class PortMention(NamedTuple):
    start: int
    end: int
    codec: Codec
    port: int


def marked_ports(data: bytes) -> Iterator[PortMention]:
    """Those that the text itself marks as ports."""
    for pattern, codec in _TEXT_FORMS if is_text_message(data) else ():
        yield from _matching(pattern, codec, data)


def mentions(data: bytes, ports: Container[int]) -> Iterator[PortMention]:
    """Of these ports, in any form."""
    if is_text_message(data):
        yield from (each for each in _matching(_ANY_NUMBER, DECIMAL, data) if each.port in ports)
        return
    for at in range(len(data) - 1 if len(data) <= _LONGEST_BINARY else 0):
        for codec in _BINARY_FORMS:
            if (decoded := codec.decode(data, at)) and decoded[0] in ports:
                yield PortMention(at, at + codec.width, codec, decoded[0])


def _matching(pattern: re.Pattern[bytes], codec: Codec, data: bytes) -> Iterator[PortMention]:
    for found in pattern.finditer(data, 0, _LONGEST_TEXT):
        if (decoded := codec.decode(found[1])) and _LEAST_PORT <= decoded[0] < 1 << 16:
            yield PortMention(*found.span(1), codec, decoded[0])
