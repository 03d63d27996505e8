"""Finds where TLS or DTLS starts in a flow. Every flow passes through here, so it looks at few bytes."""

import re
from typing import NamedTuple

from fuzzproto.capture.flow import Flow
from fuzzproto.session.model import TransportType

_CLIENT_HELLO = re.compile(rb"\x16\x03[\0-\x04]..\x01\0..\x03[\0-\x03]", re.DOTALL)
_SERVER_HELLO = re.compile(rb"(\x15\x03[\0-\x03]\0\x02\x01.)?\x16\x03[\0-\x03]..\x02\0..\x03", re.DOTALL)
_DTLS_CLIENT_HELLO = re.compile(rb"\x16\xfe[\xfd\xff]\0\0.{8}\x01\0", re.DOTALL)
_RECORD = re.compile(rb"[\x14-\x17]\x03[\x01-\x03][\0-\x48]|[\x14-\x17]\xfe[\xfd\xff]\0")
_FIRST_BYTES = (b"\x16\x03", b"\x15\x03", b"\x16\xfe")


class TlsStart(NamedTuple):
    """Where the ClientHello is. Its sender is the TLS client, which may be the TCP server."""

    turn: int
    offset: int = 0


def find_start(flow: Flow) -> TlsStart | None:
    turns = flow.turns
    for index, turn in enumerate(turns):
        if not turn.data.startswith(_FIRST_BYTES):
            continue
        if flow.transport is TransportType.UDP:
            if _DTLS_CLIENT_HELLO.match(turn.data):
                return TlsStart(index)
        elif _CLIENT_HELLO.match(turn.data):
            return TlsStart(index)
        elif index and _SERVER_HELLO.match(turn.data) and (hello := _CLIENT_HELLO.search(turns[index - 1].data)):
            return TlsStart(index - 1, hello.start())  # the client did not wait after its last plain message
    return None


def starts_inside_tls(flow: Flow) -> bool:
    """Whether the capture began after the ClientHello."""
    return all(_RECORD.match(turn.data) for turn in flow.turns[:2])
