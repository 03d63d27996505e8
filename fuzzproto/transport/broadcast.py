"""UDP for protocols such as DHCP, whose clients have no address yet and are answered by broadcast.

It has no scheme of its own. It is used where the protocol's model has a `client_port`.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from ipaddress import IPv4Interface

from fuzzproto.config.settings import INTERFACE_PLACEHOLDER, PORT_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.transport.base import OUR_VETH_END, Listener, PeerAddress, Transport, VethPair
from fuzzproto.transport.ip import ANY_ADDRESS, IpTransport, SourceAddress
from fuzzproto.transport.sockets import DatagramListener, TransactionKey, transaction_key
from fuzzproto.transport.udp import Udp

_SERVER_ADDRESS, _CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"  # reserved for documentation, so no real host has them
_EVERYONE = "255.255.255.255"


class _BroadcastListener(DatagramListener):
    def answer(self, data: bytes | memoryview, peer: PeerAddress) -> None:
        host, port, *_ = peer
        super().answer(data, (_EVERYONE, port) if host == ANY_ADDRESS else peer)


@dataclass(frozen=True)
class BroadcastUdp(Udp):
    link: VethPair | None = None
    clients: tuple[bytes, ...] = ()  # the only hardware addresses that are answered, if any are named

    @property
    def veth(self) -> VethPair | None:
        return self.link

    @property
    def is_exclusive(self) -> bool:
        """The id in a message tells conversations apart, although all come from one port."""
        return False

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        assert model
        return _BroadcastListener(self.listening_socket(self._interface(settings)), self._key(model))

    def own_network(self, settings: Settings) -> IPv4Interface:
        return super().own_network(replace(settings, interface=self._interface(settings)))

    def client_identity(self, peer: PeerAddress, request: bytes, model: Model | None) -> Hashable:
        """Clients that are not named count as one, since a sender without an address says nothing."""
        return model.hardware_address(request) if model and self.clients else None

    def _interface(self, settings: Settings) -> str | None:
        return OUR_VETH_END if self.link else settings.interface

    def _key(self, model: Model) -> TransactionKey:
        def key(datagram: bytes, sender: PeerAddress) -> Hashable | None:
            if self.clients and model.hardware_address(datagram) not in self.clients:
                return None
            return transaction_key(model, datagram, sender)

        return key


def default_url(settings: Settings, model: Model | None, listening: bool) -> str | None:
    """For when the user has given none. None leaves it to the usual rules."""
    if not (model and model.client_port):
        return None
    if _wants_veth(settings, listening):
        return f"udp://{ANY_ADDRESS if listening else _SERVER_ADDRESS}:{model.port}"
    if listening and not settings.interface and not settings.command_has(PORT_PLACEHOLDER):
        raise JobError(
            f"where are the clients? For a program, write '--isolate -- CLIENT {INTERFACE_PLACEHOLDER}'; "
            "for a device, '--interface NAME --client MAC'"
        )
    return None


def adapted(transport: Transport, settings: Settings, model: Model | None, listening: bool) -> Transport:
    """Takes a checked transport. It stays as it is, unless the model's clients broadcast."""
    if not (model and model.client_port):
        settings.refuse(("client",), "is for protocols in which clients broadcast, such as dhcp")
        return transport
    if listening:
        _guard_other_clients(transport, settings)
    if not isinstance(transport, Udp) or (transport.is_group and not listening):
        return transport
    source, link = transport.source, None
    if not listening and transport.port == model.port and not (source and source.port):
        source = SourceAddress(source.host if source else "", model.client_port)  # that is where the answers go
    if _wants_veth(settings, listening):  # a client under test gets no address, since asking for one is its job
        link = VethPair(_SERVER_ADDRESS, None) if listening else VethPair(_CLIENT_ADDRESS, _SERVER_ADDRESS)
    clients = tuple(map(_hardware_address, settings.client))
    return BroadcastUdp(transport.host, transport.port, transport.address, source, True, link, clients)


def _wants_veth(settings: Settings, listening: bool) -> bool:
    if listening:
        has_other_url = bool(settings.listen and not settings.listen.startswith(f"udp://{ANY_ADDRESS}:"))
    else:
        has_other_url = bool(settings.target)
    is_asked_for = settings.command_has(INTERFACE_PLACEHOLDER) or not settings.command_has(PORT_PLACEHOLDER)
    return settings.isolate and is_asked_for and not has_other_url


def _guard_other_clients(transport: Transport, settings: Settings) -> None:
    """Every machine on the link would take our mutated answers."""
    is_loopback = not isinstance(transport, IpTransport) or transport.is_loopback
    if settings.isolate or (is_loopback and not settings.interface):
        return
    if not settings.interface:
        raise JobError(f"{transport} is on a real network; name it and the device with --interface NAME --client MAC")
    if not settings.client:
        raise JobError(f"every machine on {settings.interface} would be answered; name yours with --client MAC")


def _hardware_address(text: str) -> bytes:
    digits = re.sub(r"[-:.\s]", "", text)
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise JobError(f"--client '{text}' is not a MAC address; write it as 02:00:5e:10:20:30")
    return bytes.fromhex(digits)
