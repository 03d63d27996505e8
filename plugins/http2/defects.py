"""Reads from a plain frame whether the server has failed, rather than refused."""

import re
from urllib.parse import unquote_to_bytes

from .frames import FrameType, Http2Frame
from .headers import headers_of

_GRPC_FAILURES = {b"2": "UNKNOWN", b"13": "INTERNAL"}
# How libraries pass a handler's exception on. Its own words may then be any.
_FROM_A_HANDLER = re.compile(rb"Exception (?:calling application|iterating responses)|Unexpected <class ")
# They use the same two statuses for a request that they cannot decode, or that breaks the protocol.
_FROM_THE_LIBRARY = re.compile(
    rb"(?i)\Agrpc: |\Atransport: |deseriali[sz]|unmarshal|compress|protobuf|\bpars(?:e|ing) (?:request|message)"
    rb"|\b(?:hpack|http/?2|header|metadata|frame|stream|timeout|encoding|content-type|half-clos|cardinality)"
    rb"|too many requests|(?:no|one|multiple|missing|without a) (?:request|message|payload)|unexpected eof|did not read"
)


def server_defect(frame: Http2Frame) -> tuple[str, str] | None:
    """The name of a finding, and its evidence."""
    headers = headers_of(frame.payload) if frame.type == FrameType.HEADERS else {}
    if headers.get(b":status") == b"500" and b"grpc-status" not in headers:
        return "HTTP 500", "it answered with the status 500"
    name = _GRPC_FAILURES.get(headers.get(b"grpc-status", b""))
    message = unquote_to_bytes(headers.get(b"grpc-message", b""))
    if not name or (_FROM_THE_LIBRARY.search(message) and not _FROM_A_HANDLER.match(message)):
        return None
    text = message.decode(errors="backslashreplace")
    said = f', and the message "{text}"' if text else ""
    return f"gRPC {name}", f"it answered with the status {name}{said}"
