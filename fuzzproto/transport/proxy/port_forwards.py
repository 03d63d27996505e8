"""Follows announced ports: it listens on a port of its own for each, and announces that one instead."""

import ipaddress
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.infer.channels.endpoint_tokens import address_before
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Connector, Hosts, Listener
from fuzzproto.transport.proxy.announcements import PortMention, marked_ports, mentions
from fuzzproto.transport.socket_tables import bound_ports
from fuzzproto.transport.tcp import Tcp
from fuzzproto.transport.udp import Udp

_MOST_FORWARDS = 400
_TRIES = 4000


class PortForward(NamedTuple):
    listener: Listener
    connect: Connector
    announcer: Side
    announced_port: int
    own_port: int
    allowed_host: str  # that of the program which was told of the port
    control: int  # the number of the connection that has announced it


class PortForwards:
    """A port is followed only on the host of the program that announces it, whatever address the message names."""

    def __init__(self, ignored: set[int], wake_on: Callable[[int], None]) -> None:
        self.forwards: list[PortForward] = []
        self._ignored, self._wake_on = ignored, wake_on
        self._bound_at_start = bound_ports()

    def rewritten(self, data: bytes, sender: Side, hosts: dict[Side, Hosts], control: int) -> bytes:
        """`hosts` are those of our connection with each of the two programs."""
        for mention in reversed(self._announced(data, sender, hosts[sender])):
            port = self._port_for(mention, sender, hosts, control)
            if port is None:
                continue
            data = data[: mention.start] + mention.codec.encode(port) + data[mention.end :]
            if address := address_before(data, mention.start):
                start, end, form = address
                data = data[:start] + form.encode_host(hosts[sender.other].own) + data[end:]
        return data

    def close(self) -> None:
        for forward in self.forwards:
            forward.listener.close()

    def _announced(self, data: bytes, sender: Side, hosts: Hosts) -> list[PortMention]:
        """On this machine, the socket tables show which numbers are ports. Elsewhere only the text can."""
        found = set(marked_ports(data))
        ours = {each.own_port for each in self.forwards if each.announcer is not sender}
        if _is_local(hosts):
            bound = bound_ports()
            found = {each for each in found if each.port in bound} | set(mentions(data, bound - self._bound_at_start))
        apart: list[PortMention] = []
        for mention in sorted(found, key=lambda each: (each.start, -each.end)):
            is_apart = not apart or apart[-1].end <= mention.start
            if is_apart and (mention.port in ours or mention.port not in self._ignored):
                apart.append(mention)
        return apart

    def _port_for(self, mention: PortMention, sender: Side, hosts: dict[Side, Hosts], control: int) -> int | None:
        """What to tell the other program. A port of ours that comes back, as in a reply, is changed back."""
        for forward in self.forwards:
            if forward.announcer is not sender and forward.own_port == mention.port:
                return forward.announced_port
            if (forward.announcer, forward.announced_port, forward.control) == (sender, mention.port, control):
                return forward.own_port
        for port in _ports_like(mention) if len(self.forwards) < _MOST_FORWARDS else ():
            with suppress(JobError):
                self._open(port, mention.port, sender, hosts, control)
                return port
        return None

    def _open(self, port: int, announced: int, sender: Side, hosts: dict[Side, Hosts], control: int) -> None:
        """A message does not say whether it means TCP or UDP, so both are forwarded."""
        settings, own, theirs = Settings(), hosts[sender.other].own, hosts[sender].peer
        first = Tcp(own, port, own).listener(settings, None)
        try:
            listeners = {Tcp: first, Udp: Udp(own, port, own).listener(settings, None)}
        except JobError:
            first.close()
            raise
        for kind, listener in listeners.items():
            connect = kind(theirs, announced, theirs).connector(settings)
            self.forwards.append(
                PortForward(listener, connect, sender, announced, port, hosts[sender.other].peer, control)
            )
            self._wake_on(listener.fileno())
        self._ignored.add(port)


def _is_local(hosts: Hosts) -> bool:
    return hosts.own == hosts.peer or ipaddress.ip_address(hosts.peer).is_loopback


def _ports_like(mention: PortMention) -> Iterator[int]:
    """They are written with as many bytes, so lengths stay right. And some protocols want a port to be even."""
    for port in random.sample(range(1024 + mention.port % 2, 1 << 16, 2), _TRIES):
        if len(mention.codec.encode(port)) == mention.end - mention.start:
            yield port
