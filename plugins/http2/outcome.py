"""Reads from a plain frame whether the peer has refused something."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple

from .frames import FrameType, Http2Frame
from .headers import headers_of

_PHRASES = {b"%d" % status: status.phrase for status in HTTPStatus}
_GRPC_NAMES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED "
    "RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS "
    "UNAUTHENTICATED"
)
_GRPC_STATUSES = {b"%d" % number: name for number, name in enumerate(_GRPC_NAMES.split())}
_DENIALS, _GRPC_DENIALS = (b"401", b"403", b"407", b"429"), (b"7", b"16")


class Http2Refusal(NamedTuple):
    reason: str
    is_denial: bool = False


def refusals(frames: Iterable[Http2Frame]) -> list[Http2Refusal]:
    """A redirect counts too, since it is how many servers ask for a login."""
    return [refusal for frame in frames if (refusal := _refusal(frame))]


def _refusal(frame: Http2Frame) -> Http2Refusal | None:
    if frame.type in (FrameType.RST_STREAM, FrameType.GOAWAY):
        return Http2Refusal(f"{FrameType(frame.type).name} with error code {frame.error_code}")
    headers = headers_of(frame.payload) if frame.type == FrameType.HEADERS else {}
    status, grpc_status = headers.get(b":status", b"200"), headers.get(b"grpc-status", b"0")
    if not status.startswith((b"1", b"2")):
        return Http2Refusal(f"{_shown(status)} {_PHRASES.get(status, 'as the status')}", status in _DENIALS)
    if grpc_status != b"0":
        name = _GRPC_STATUSES.get(grpc_status, "unknown")
        return Http2Refusal(f"grpc-status {_shown(grpc_status)}, {name}", grpc_status in _GRPC_DENIALS)
    return None


def _shown(status: bytes) -> str:
    return status[:8].decode("latin-1")
