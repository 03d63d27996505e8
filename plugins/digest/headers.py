"""Reads the Digest headers of HTTP, SIP and RTSP messages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

Parameters = dict[str, bytes]

_REQUEST_LINE = rb"[A-Z_-]{3,20} \S+ (?:HTTP|SIP|RTSP)/\d\.\d\r?\n"
_REQUEST = re.compile(rb"[\r\n]{0,4}" + _REQUEST_LINE)
_LATER_REQUEST = re.compile(rb"\n\r?\n(?=%s)" % _REQUEST_LINE)
_HEAD_END = re.compile(rb"\n\r?\n")
_PARAMETER = re.compile(rb'([\w*-]+)(?:[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]+)))?')


class SignedRequest(NamedTuple):
    method: bytes
    target: bytes
    body: bytes
    credentials: Parameters


def is_request(message: bytes) -> bool:
    return bool(_REQUEST.match(message))


def credential_places(message: bytes, header: bytes) -> dict[str, slice]:
    """Where the parameters are, in the first request that has this header."""
    start, end = _head_with(message, header)
    return next(_parameters(message, header, start, end), {})


def signed_request(message: bytes, header: bytes) -> SignedRequest:
    """The first request that has this header. A mutation may have moved the header into the body."""
    start, end = _head_with(message, header)
    method, target, *_ = *message[start:].lstrip(b"\r\n").split(b" ", 2), b""
    return SignedRequest(method, target, message[end:], next(iter(values(message[start:], header)), {}))


def values(message: bytes, header: bytes) -> list[Parameters]:
    found = _parameters(message, header, 0, len(message))
    return [{name: message[where] for name, where in places.items()} for places in found]


def _head_with(message: bytes, header: bytes) -> tuple[int, int]:
    """On a stream, SIP sends the ACK of a challenge and the signed request in one go."""
    line = re.search(rb"(?im)^%s[ \t]*:" % header, message)
    starts = [found.end() for found in _LATER_REQUEST.finditer(message, 0, line.start())] if line else []
    start = max(starts, default=0)
    end = _HEAD_END.search(message, start + 4)
    return start, end.end() if end else len(message)


def _parameters(message: bytes, header: bytes, start: int, end: int) -> Iterator[dict[str, slice]]:
    """The parameters of each Digest scheme in these headers. A word without a value starts another scheme."""
    for line in re.compile(rb"(?im)^%s[ \t]*:(.*(?:\n[ \t].*)*)" % header).finditer(message, start, end):
        parameters: dict[str, slice] = {}
        schemes = [(b"digest" if header.endswith(b"-Info") else b"", parameters)]  # that header names no scheme
        for found in _PARAMETER.finditer(message, *line.span(1)):
            if found.lastindex == 1:
                schemes.append((found[1].lower(), parameters := {}))
            else:
                parameters[found[1].decode().lower()] = slice(*found.span(found.lastindex or 0))
        yield from (each for scheme, each in schemes if scheme == b"digest")
