"""The flows in a capture: each conversation's bytes in order, not yet split into tokens."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fuzzproto.capture.packets import Endpoint
from fuzzproto.session.model import Side, TlsDetails, TransportType

FIRST_USER_PORT = 1024
FIRST_EPHEMERAL_PORT = 32768
_FLOWS_NAMED = 5


class Turn(NamedTuple):
    """One datagram, or all that one side of a connection said before the other answered."""

    sender: Side
    src: str
    dst: str
    data: bytes  # up to the first hole
    frames: tuple[tuple[int, int], ...]  # the offset at which each packet's bytes start, and that packet's number
    missing: int = 0


class Closing(NamedTuple):
    """The first FIN or reset of a connection."""

    sender: Side
    frame: int


@dataclass(frozen=True, slots=True)
class Flow:
    transport: TransportType
    client: str
    server: str
    turns: list[Turn]
    is_framed: bool = False  # a plugin has cut the stream, so each turn is one message
    opened: int | None = None  # the frame of its SYN
    closed: Closing | None = None
    tls_from: int | None = None  # the index of the first turn that went through TLS or DTLS, and is held as plain text
    tls: TlsDetails = TlsDetails()  # noqa: RUF009
    tls_frame: int = 0  # that of the handshake

    @property
    def first_frame(self) -> int:
        _, frame = self.turns[0].frames[0]
        return frame

    @property
    def missing(self) -> int:
        return sum(turn.missing for turn in self.turns)


@lru_cache(maxsize=4096)
def address(endpoint: Endpoint) -> str:
    host, port = endpoint
    if len(host) == 4:
        return f"{socket.inet_ntoa(host)}:{port}"
    return f"[{host.hex(':') if len(host) == 6 else socket.inet_ntop(socket.AF_INET6, host)}]:{port}"


def flows_are(numbers: Sequence[int]) -> str:
    """The start of a sentence about these flows."""
    named = ", ".join(map(str, numbers[:_FLOWS_NAMED])) + (", ..." if len(numbers) > _FLOWS_NAMED else "")
    return f"flow {named} is" if len(numbers) == 1 else f"flows {named} are"
