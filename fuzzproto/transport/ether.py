"""ether://INTERFACE/MAC, and ether://{interface} for a veth pair to a target that fuzzproto starts."""

import errno
import select
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from typing import Self

from fuzzproto.config.settings import INTERFACE_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.session.model import Leg, Session, Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.transport.base import OUR_VETH_END, THEIR_VETH_END, Connector, Hosts, Stream, Transport, VethPair
from fuzzproto.transport.frame_format import addresses_in, body_of, frame_format
from fuzzproto.transport.frame_guard import IPV6_TYPE, may_be_sent
from fuzzproto.transport.frame_links import own_end_setup, parse_link, private_link, raw_sockets, target_end_setup
from fuzzproto.transport.frames import (
    FrameFormat,
    FrameSocket,
    LinkEnds,
    mac_bytes,
    open_interface,
    own_host_on,
    packed_host,
)
from fuzzproto.transport.sockets import IS_LINUX
from fuzzproto.transport.timer_frames import TimerFrames

VETH_URL = f"ether://{INTERFACE_PLACEHOLDER}"
_USUAL_MTU = 1500
_GET_FLAGS, _GET_MTU, _UP, _HAS_CARRIER = 0x8913, 0x8921, 0x1, 0x40
_NO_RIGHT = (
    "raw frames need root or CAP_NET_RAW; get that, or have fuzzproto start the target with "
    f"'--isolate -- COMMAND {INTERFACE_PLACEHOLDER}'"
)


class _FrameStream(Stream):
    datagrams = True

    def __init__(self, frames: FrameSocket, transport: "Ether") -> None:
        self._frames, self._transport = frames, transport
        frames.drain()

    def fileno(self) -> int:
        return self._frames.sock.fileno()

    def send(self, data: bytes | memoryview) -> int:
        try:
            self._frames.send(bytes(data))
        except OSError as error:
            if error.errno in (errno.ENETDOWN, errno.ENXIO):  # as when the device at the other end has gone
                raise ConnectionRefusedError(errno.ECONNREFUSED, "the interface is down") from None
            raise
        return len(data)

    def receive(self) -> bytes:
        while self._transport.body(message := self._frames.receive()) in self._transport.timer_frames:
            pass
        return message

    def close(self, peer_has_closed: bool) -> None:
        pass


@dataclass(frozen=True)
class Ether(Transport):
    ends: LinkEnds
    form: FrameFormat | None = None  # known once it has seen the sessions
    mtu: int = _USUAL_MTU
    timer_frames: TimerFrames = field(default_factory=TimerFrames, compare=False)

    scheme = "ether"
    example = "ether://eth1/02:00:5e:10:20:30"

    @classmethod
    def parse(cls, rest: str) -> Self:
        link = rest.removeprefix("//")
        return cls(LinkEnds(OUR_VETH_END, "", is_private=True) if link == INTERFACE_PLACEHOLDER else parse_link(link))

    def __str__(self) -> str:
        interface, mac, _, host, is_private = self.ends
        return VETH_URL if is_private else f"ether://{interface}/{mac}" + (f"?ip={host}" if host else "")

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        super().checked(settings, listening)
        if listening or not IS_LINUX:
            raise JobError(f"{self} is only for the target of 'fuzzproto fuzz', on Linux; choose another URL")
        if self.ends.is_private:
            if not settings.isolate:
                raise JobError(f"{INTERFACE_PLACEHOLDER} is a link that --isolate builds; add --isolate")
            settings.refuse(("source",), "does not go with the link that --isolate builds; leave it out")
            return self
        if settings.isolate:
            raise JobError(
                f"--isolate cuts {self} off; leave the URL out, and put {INTERFACE_PLACEHOLDER} in the command"
            )
        self._guard(settings.allow_public)
        try:
            own = str(ip_address(settings.source)) if settings.source else ""
        except ValueError:
            raise JobError(f"--source '{settings.source}' is not an IP address; raw frames have no port") from None
        return replace(self, ends=self.ends._replace(own_host=own), mtu=_mtu_of(self.ends.interface))

    def _guard(self, allow_public: bool) -> None:
        mac, host = self.ends.mac, self.ends.peer_host
        if mac_bytes(mac)[0] & 1 and not allow_public:
            raise JobError(
                f"{mac} reaches every device on the link; give the target's own MAC address, "
                "or add --allow-public if all those devices are yours to test"
            )
        if host and ip_address(host).is_global and not allow_public:
            raise JobError(f"{host} is a public address; if the target is yours to test, add --allow-public")

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        form = frame_format(sessions)
        ends = private_link(OUR_VETH_END, form) if self.ends.is_private else self._with_hosts(form)
        for session in sessions:
            for index in session.sent_by(Side.CLIENT):
                _check_leg(session.legs[index], index, form, ends)
        return replace(self, ends=ends, form=form, mtu=self.mtu if form.ether_type else min(self.mtu, _USUAL_MTU))

    def _with_hosts(self, form: FrameFormat) -> LinkEnds:
        interface, _, own, peer, _ = self.ends
        version = 6 if form.ether_type == IPV6_TYPE else 4
        if wrong := next((host for host in (peer, own) if host and ip_address(host).version != version), None):
            raise JobError(f"the recording is not IPv{10 - version}, but {wrong} is; give an IPv{version} address")
        own = own or own_host_on(interface, peer, form.ether_type)
        if form.needs_hosts and not own:
            raise JobError(
                f"{interface} has no IPv{version} address to send from; give it one, or add --source ADDRESS"
            )
        return self.ends._replace(own_host=own)

    def connector(self, settings: Settings) -> Connector:
        frames = self._open()
        return lambda: _FrameStream(frames, self)

    def _open(self) -> FrameSocket:
        assert self.form
        try:
            return FrameSocket(self.ends, self.form)
        except OSError as error:
            raise _interface_error(self.ends.interface, error) from None

    def body(self, message: bytes) -> bytes:
        return body_of(message) if self.form and self.form.protocol is not None else message

    def learn_timer_frames(self, seconds: float, answers: Sequence[bytes]) -> None:
        """Listens without sending. `answers` are what the target has just said when it was asked."""
        frames, heard, deadline = self._open(), [], time.monotonic() + seconds
        with closing(frames.sock):
            while (left := deadline - time.monotonic()) > 0 and select.select([frames.sock], [], [], left)[0]:
                with suppress(OSError):
                    heard.append(self.body(frames.receive()))
        self.timer_frames.learn(heard, list(map(self.body, answers)))

    @property
    def datagrams(self) -> bool:
        return True

    @property
    def is_exclusive(self) -> bool:
        return True

    @property
    def largest_message(self) -> int:
        return self.mtu

    @property
    def is_local(self) -> bool:
        return self.ends.is_private

    @property
    def veth(self) -> VethPair | None:
        if not self.ends.is_private:
            return None
        return VethPair(None, None, own_end_setup(OUR_VETH_END), target_end_setup(THEIR_VETH_END, self.ends))

    def hosts(self, client: str | None) -> Hosts | None:
        return Hosts(self.ends.own_host, self.ends.peer_host) if self.ends.own_host else None

    def is_ready(self, process: int) -> bool:
        """Behind a named interface there may be a virtual machine, which has no socket to look for."""
        return not self.ends.is_private or bool(raw_sockets(process))


def _check_leg(leg: Leg, index: int, form: FrameFormat, ends: LinkEnds) -> None:
    """The guard would drop such a leg in every case, and the run would test nothing."""
    hosts, addresses = {Side.CLIENT: ends.own_host, Side.SERVER: ends.peer_host}, addresses_in(leg)
    if not all(hosts[address.side] for address in addresses):
        raise JobError(f"leg {index + 1} needs the target's IP address; add ?ip=ADDRESS to the URL")
    message = FlatMessage(leg).render(echoed={each: each.form.encode_host(hosts[each.side]) for each in addresses})
    if not may_be_sent(form.ether_type, message, packed_host(ends.own_host), packed_host(ends.peer_host)):
        raise JobError(
            f"leg {index + 1} is an IP packet that is not from us to the target, so it is never sent; "
            "make its source and destination address tokens, as 'fuzzproto import' does, or mark it 'send: false'"
        )


def _mtu_of(interface: str) -> int:
    """Checks that frames can be sent there."""
    import fcntl

    names = [name for _, name in socket.if_nameindex()]
    if interface not in names:
        raise JobError(f"there is no interface '{interface}'; choose one of: {', '.join(names)}")
    try:
        with open_interface(interface) as sock:
            replies = [fcntl.ioctl(sock, call, interface.encode().ljust(40, b"\0")) for call in (_GET_FLAGS, _GET_MTU)]
    except OSError as error:
        raise _interface_error(interface, error) from None
    (flags,), (mtu,) = struct.unpack_from("H", replies[0], 16), struct.unpack_from("i", replies[1], 16)
    if not flags & _UP:
        raise JobError(f"{interface} is down; bring it up with 'ip link set {interface} up'")
    if not flags & _HAS_CARRIER:
        raise JobError(f"{interface} has no carrier; check the cable, and that the other end is up")
    return int(mtu)


def _interface_error(interface: str, error: OSError) -> JobError:
    if isinstance(error, PermissionError):
        return JobError(_NO_RIGHT)
    return JobError(f"cannot send frames on {interface}: {error.strerror}; choose another interface")
