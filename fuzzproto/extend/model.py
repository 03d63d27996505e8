"""The base class of protocol models, and the messages that they describe. Both are public."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Interface
from os import PathLike
from typing import Any, Literal

Sender = Literal["client", "server"]


def _caller() -> tuple[str, int]:
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


@dataclass(frozen=True, kw_only=True)
class Message:
    """One leg: what `layout` builds from `value`. The mappings name fields of the layout."""

    sender: Sender
    kind: str
    layout: Any  # a construct, or a scapy layer or packet
    value: Any = None  # bytes stand for the message itself
    echoes: Mapping[str, str] = field(default_factory=dict)  # from the other side's first message with that field
    lengths: Mapping[str, str] = field(default_factory=dict)  # each counts the field around it, or else the next
    weights: Mapping[str, float] = field(default_factory=dict)  # zero for what another conversation tests
    choices: Mapping[str, Sequence[bytes]] = field(default_factory=dict)
    grammars: Mapping[str, str] = field(default_factory=dict)  # rules; the empty name stands for the whole message
    frozen: Collection[str] = ()
    _origin: tuple[str, int] = field(default_factory=_caller, init=False, repr=False, compare=False)


class Model:
    """Describes a protocol to fuzzproto. Every method but `conversations` must cope with arbitrary bytes."""

    transport: Literal["tcp", "udp"] = "tcp"
    port = 0
    client_port: int | None = None  # set where clients have no address yet, and are answered by broadcast
    plugins: Sequence[str] = ()  # installed ones, that its conversations need
    grammar: str | PathLike[str] | None = None  # an ABNF file, with the rules that its messages name

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        """Valid conversations in which fuzzproto plays this side, the simplest first."""
        return ()

    def layout(self, message: bytes) -> Any:
        """The construct or scapy layer that reads a recorded message; None leaves that to inference."""
        return None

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

    def features(self, message: bytes) -> Iterable[tuple[str, bytes]]:
        """Names and values, for analysis."""
        return ()

    def outcome(self, messages: Sequence[tuple[Sender, bytes]]) -> Literal["succeeded", "rejected", "unanswered"]:
        """How a captured transaction went on the wire."""
        return "succeeded" if len({sender for sender, _ in messages}) > 1 else "unanswered"

    def answer(self, messages: Sequence[bytes], own: IPv4Interface) -> tuple[str, Mapping[str, bytes]]:
        """For the last of these messages, a request: the kind to treat it as, and values for fields of the answer."""
        return self.kind(messages[-1]), {}

    def absence(self, answer: bytes) -> float:
        """For how many seconds a healthy client may stay silent after this answer, such as a lease's time."""
        return 0.0
