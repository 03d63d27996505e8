"""The steps of a conversation with several channels, or with a switch to TLS. Standalone scripts embed this file."""

import socket
from contextlib import suppress
from typing import Any, NamedTuple

from fuzzproto.report.bundle.runtime import ScriptPeer
from fuzzproto.session.addresses import AddressForm
from fuzzproto.session.numbers import Codec

ARRIVAL_SECONDS = 2


class Use(NamedTuple):
    """The next steps are on this channel. It goes to the server's own port, unless another is `announced`."""

    number: int
    announced: bool = False
    datagrams: bool = False
    closing: tuple[int, ...] = ()  # the channels that are over when it opens
    anew: bool = False  # it is opened even if it is open

    def __call__(self, peer: ScriptPeer) -> None:
        channels = peer.channels
        channels[peer.channel] = peer.sock, peer.address, peer.datagrams, peer.is_closed
        peer.channel, peer.silences, peer.goes_on = self.number, 0, True
        if self.number in channels and not self.anew:
            peer.sock, peer.address, peer.datagrams, peer.is_closed = channels[self.number]
            return
        for number in set(self.closing) & channels.keys():
            channels.pop(number)[0].close()
        peer.sockets.append(peer.sock)
        peer.sock = socket.socket(peer.sock.family)  # every step fails on this one, should the opening fail
        peer.sockets.append(peer.sock)
        peer.is_closed = False
        if self.announced:
            self._open_announced(peer)
        else:
            peer.connect()

    def _open_announced(self, peer: ScriptPeer) -> None:
        """If its own announcement was left out, a channel uses the latest one."""
        host, peer.datagrams = peer_host(peer), self.datagrams
        bound, port = peer.listeners.get(self.number), peer.ports.get(self.number)
        if not bound and not port:
            bound, port = next(reversed(peer.listeners.values()), None), next(reversed(peer.ports.values()), 0)
        peer.address = (host, port or 0)
        if self.datagrams:
            peer.sock = bound or socket.socket(peer.sock.family, socket.SOCK_DGRAM)
        elif bound:
            bound.settimeout(ARRIVAL_SECONDS)
            peer.sock, _ = bound.accept()
        else:
            peer.sock = socket.create_connection(peer.address, ARRIVAL_SECONDS)


class Close(NamedTuple):
    def __call__(self, peer: ScriptPeer) -> None:
        if unwrap := getattr(peer.sock, "unwrap", None):
            peer.sock.settimeout(0.2)
            with suppress(OSError):
                unwrap()
        peer.sock.shutdown(socket.SHUT_WR)


class StartTls(NamedTuple):
    def __call__(self, peer: ScriptPeer) -> None:
        peer.sock.settimeout(3)
        peer.start_tls()


class Follow(NamedTuple):
    """The value that was taken under this name is a channel's port. It is used on the peer's own host only."""

    number: int
    name: str
    codec: Codec

    def __call__(self, peer: ScriptPeer) -> None:
        if (decoded := self.codec.decode(peer.taken.pop(self.name, b""))) and decoded[0] < 1 << 16:
            peer.ports[self.number] = decoded[0]


class OwnPort(NamedTuple):
    """A part of a message: the port that we open for a channel."""

    number: int
    codec: Codec
    datagrams: bool = False

    def __call__(self, peer: ScriptPeer) -> bytes:
        if self.number not in peer.listeners:
            host = own_host(peer)
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            sock = socket.socket(family, socket.SOCK_DGRAM if self.datagrams else socket.SOCK_STREAM)
            peer.listeners[self.number] = sock
            peer.sockets.append(sock)
            sock.bind((host, 0))
            if not self.datagrams:
                sock.listen()
        return self.codec.encode(peer.listeners[self.number].getsockname()[1])


class Host(NamedTuple):
    """A part of a message: our live address, or the peer's."""

    is_own: bool
    form: AddressForm

    def __call__(self, peer: ScriptPeer) -> bytes:
        return self.form.encode_host(own_host(peer) if self.is_own else peer_host(peer))


def peer_host(peer: ScriptPeer) -> str:
    return str(peer.address[0]) if isinstance(peer.address, tuple) else "127.0.0.1"


def own_host(peer: ScriptPeer) -> str:
    """Connecting a UDP socket sends nothing."""
    if peer.own_address:
        return peer.own_address
    found: Any = socket.getaddrinfo(peer_host(peer), 9)[0]
    with socket.socket(found[0], socket.SOCK_DGRAM) as sock:
        sock.connect(found[4])
        return str(sock.getsockname()[0])
