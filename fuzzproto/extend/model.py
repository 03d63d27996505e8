"""The base class of protocol models, and the messages that they describe. Both are public."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Interface
from typing import Any, Literal

Sender = Literal["client", "server"]


@dataclass(frozen=True, kw_only=True)
class Message:
    """One leg: what `layout` builds from `value`. The mappings name fields of the layout."""

    sender: Sender
    kind: str
    layout: Any  # from construct
    value: Any = None
    echoes: Mapping[str, str] = field(default_factory=dict)  # from the other side's first message with that field
    lengths: Mapping[str, str] = field(default_factory=dict)  # written as text; each counts the next such field
    weights: Mapping[str, float] = field(default_factory=dict)  # zero for what another conversation tests
    choices: Mapping[str, Sequence[bytes]] = field(default_factory=dict)
    frozen: Collection[str] = ()


class Model:
    """What fuzzproto knows of a protocol. Every method but `conversations` must cope with any bytes at all."""

    transport: Literal["tcp", "udp"] = "tcp"
    port = 0
    client_port: int | None = None  # set where clients have no address yet, and are answered by broadcast

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        """Good conversations for fuzzproto to play as this side, the plainest first."""
        raise NotImplementedError

    def recognises(self, message: bytes) -> bool:
        """Whether a recorded message is of this protocol."""
        return False

    def message_end(self, data: bytes) -> int | None:
        """On a stream, where the first message ends; None if it is not all there."""
        return len(data)

    def kind(self, message: bytes) -> str:
        return ""

    def key(self, message: bytes) -> bytes | None:
        """The id of the message's transaction; None to go by its connection."""
        return None

    def hardware_address(self, request: bytes) -> bytes | None:
        return None

    def fields(self, message: bytes) -> Iterable[tuple[str, bytes]]:
        """Names and values, for analysis."""
        return ()

    def outcome(self, messages: Sequence[tuple[Sender, bytes]]) -> Literal["succeeded", "rejected", "unanswered"]:
        """How a captured transaction went on the wire."""
        return "succeeded" if len({sender for sender, _ in messages}) > 1 else "unanswered"

    def answer(self, messages: Sequence[bytes], own: IPv4Interface) -> tuple[str, Mapping[str, bytes]]:
        """For the request that ends these messages: the kind to answer it as, and values for fields of the answer."""
        return self.kind(messages[-1]), {}

    def absence(self, answer: bytes) -> float:
        """For how many seconds a client may rightly stay away after this."""
        return 0.0
