"""Reads as much HTTP as it takes to find the opening handshake: RFC 6455, section 4."""

import re

_START = re.compile(rb"HTTP/1\.|[A-Z-]{3,20} (?:[/*]|[\w.-]{1,255}:)")
_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"(?im)^Content-Length:[ \t]*(\d{1,18})")
_SWITCHING = re.compile(rb"HTTP/1\.\d 101\b")
_UPGRADE = re.compile(rb"(?im)^Upgrade:[ \t]*websocket\b")
_KEY = re.compile(rb"(?im)^Sec-WebSocket-(Key|Accept):[ \t]*(\S+)")
_DEFLATE = re.compile(rb"(?im)^Sec-WebSocket-Extensions:.*permessage-deflate")
_OPENINGS = (b"GET /", b"HTTP/1.")
_MOST_PIPELINED = 16


def is_http(data: bytes) -> bool:
    return bool(_START.match(data))


def is_acceptance(message: bytes) -> bool:
    return bool(_SWITCHING.match(message) and _UPGRADE.search(_head(message)))


def has_acceptance(data: bytes) -> bool:
    """Whether one of these responses accepts an upgrade."""
    for _ in range(_MOST_PIPELINED):
        if is_acceptance(data):
            return True
        data = data[message_end(data, is_due=False) or len(data) :]
    return False


def keys(message: bytes) -> dict[str, slice]:
    """Where the header's `key` or `accept` is."""
    return {found[1].decode().lower(): slice(*found.span(2)) for found in _KEY.finditer(_head(message))}


def names_deflate(message: bytes) -> bool:
    return bool(_DEFLATE.search(_head(message)))


def message_end(data: bytes, is_due: bool) -> int | None:
    """Waits only for a header that may be the handshake's. Bodies pass as they come, since some never end.

    `is_due` says that no body is under way, so that even a few bytes may be the start of such a header.
    """
    if not is_http(data):
        return None if is_due and any(opening.startswith(data) for opening in _OPENINGS) else len(data)
    if not (head := _HEAD_END.search(data)):
        return None if data.startswith(_OPENINGS) else len(data)
    length = _LENGTH.search(data, 0, head.end())
    end = min(len(data), head.end() + (int(length[1]) if length else 0))
    if _UPGRADE.search(data, 0, head.end()):
        return head.end() if _SWITCHING.match(data) else end
    return end if _START.match(data, end) else len(data)


def _head(message: bytes) -> bytes:
    if not is_http(message):
        return b""
    end = _HEAD_END.search(message)
    return message[: end.end()] if end else message
