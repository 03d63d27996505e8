"""DHCP for IPv4: RFC 2131, with the options of RFC 2132, 3396, 3397 and 3442."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Interface
from typing import Any, Literal

from fuzzproto import Message, Model, Sender

from . import wire
from .leases import Leases

_NOT_FEATURES = ("xid", "secs")  # an id, and a clock that runs on because of a failure


class Dhcp(Model):
    transport = "udp"
    port = 67
    client_port = 68

    def __init__(self) -> None:
        self._leases = Leases()

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        from . import conversations  # construct is needed only here

        return conversations.as_server() if sender == "server" else conversations.as_client()

    def layout(self, message: bytes) -> Any:
        from . import layout

        return layout.RECORDED

    def recognises(self, message: bytes) -> bool:
        return wire.field(message, "magic cookie") == wire.COOKIE

    def kind(self, message: bytes) -> str:
        return wire.KINDS.get(wire.options(message).get(wire.TYPE, b"")[:1], "BOOTP")

    def key(self, message: bytes) -> bytes:
        return wire.field(message, "xid")

    def hardware_address(self, request: bytes) -> bytes:
        return wire.field(request, "chaddr")[:6]

    def features(self, message: bytes) -> Iterator[tuple[str, bytes]]:
        for name in wire.HEADER:
            if name not in _NOT_FEATURES and (value := wire.field(message, name)):
                yield f"DHCP {name}", value.rstrip(b"\0") if name in ("sname", "file") else value
        for code, value, is_whole in wire.elements(message):
            yield "DHCP end option" if code == wire.END else f"DHCP option {code}", value
            if not is_whole:
                yield "DHCP overlong option", bytes([code])

    def outcome(self, messages: Sequence[tuple[Sender, bytes]]) -> Literal["succeeded", "rejected", "unanswered"]:
        """An answer to a REQUEST completes it, whatever a fuzzer has made of that answer's type."""
        outcome: Literal["succeeded", "rejected", "unanswered"] = "unanswered"
        asked = ""
        for sender, message in messages:
            kind = self.kind(message)
            if kind in ("NAK", "DECLINE"):
                outcome = "rejected"
            elif kind in ("ACK", "RELEASE") or (sender == "server" and kind != "OFFER" and asked == "REQUEST"):
                outcome = "succeeded"
            asked = kind if sender == "client" else asked
        return outcome

    def answer(self, messages: Sequence[bytes], own: IPv4Interface) -> tuple[str, Mapping[str, bytes]]:
        request = messages[-1]
        kind, client, held = self.kind(request), self.hardware_address(request), wire.field(request, "ciaddr")
        if wire.field(request, "op") != b"\1" or not self.recognises(request):
            return "", {}
        address = self._leases.of(client, own).packed
        if kind == "REQUEST":
            wanted = held if any(held) else wire.options(request).get(wire.REQUESTED, b"")
            # What a mutated message gave out is honoured too, or the client would never get to use it.
            given = [wire.field(message, "yiaddr") for message in messages if wire.field(message, "op") != b"\1"]
            if wanted != address and wanted not in given and not (any(held) and self._leases.may_hold(client)):
                kind = "REQUEST for another address"
            else:
                kind, address = "REQUEST" if given else "RENEW" if any(held) else "REBOOT", wanted
        self._leases.note(client, kind)
        ours = dict.fromkeys(("option 54", "router", "name server"), own.ip.packed)
        network = {"option 1": own.netmask.packed, "option 28": own.network.broadcast_address.packed}
        is_leased = kind in ("DISCOVER", "REQUEST", "RENEW", "REBOOT")
        return kind, {**ours, **network, "ciaddr": held, "yiaddr": address if is_leased else bytes(4)}

    def absence(self, answer: bytes) -> float:
        times = wire.options(answer)
        return max(int.from_bytes(times.get(code, b"")[:4]) for code in (wire.LEASE, wire.RENEWAL))
