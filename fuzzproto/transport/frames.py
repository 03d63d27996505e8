"""Puts messages into Ethernet frames, and picks the target's answers out. Standalone scripts embed this file."""

import errno
import ipaddress
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

from fuzzproto.transport.frame_guard import IPV4_TYPE, IPV6_TYPE, destination_of, may_be_sent

LARGEST_FRAME = 1 << 16
LLC_FRAMES, ETHERNET_HARDWARE = 4, 1  # ETH_P_802_2 and ARPHRD_ETHER
SOL_PACKET, ADD_MEMBERSHIP, PROMISCUOUS = 263, 1, 1


class FrameFormat(NamedTuple):
    """What a recording shows of its frames."""

    ether_type: int  # 0 for 802.3, which has a length in its place
    protocol: int | None = None  # if each message is an IP packet
    group: str = ""  # the multicast or broadcast MAC address that the frames went to
    needs_hosts: bool = False  # the messages hold IP addresses
    is_link_local: bool = False  # and those were
    is_answered: bool = False
    is_answered_to_group: bool = False
    ignored: bytes = b""  # the types of message that any host sends by itself


class LinkEnds(NamedTuple):
    interface: str
    mac: str  # the target's
    own_host: str = ""
    peer_host: str = ""
    is_private: bool = False  # nothing but the target is on the link


class FrameSocket:
    """It never blocks. One serves all conversations, since closing a packet socket takes milliseconds."""

    def __init__(self, ends: LinkEnds, form: FrameFormat) -> None:
        """Raises OSError."""
        self._ends, self._form, self._peer = ends, form, mac_bytes(ends.mac)
        self._hosts = packed_host(ends.own_host), packed_host(ends.peer_host)
        self.sock = open_interface(ends.interface, (form.ether_type or LLC_FRAMES) if form.is_answered else 0)
        self._own: bytes = self.sock.getsockname()[4]
        if form.is_answered:  # an answer may go to a MAC address that the message holds, as in ARP
            request = struct.pack("iHH8x", socket.if_nametoindex(ends.interface), PROMISCUOUS, 0)
            self.sock.setsockopt(SOL_PACKET, ADD_MEMBERSHIP, request)

    def send(self, message: bytes) -> None:
        """Drops what the guard forbids."""
        if may_be_sent(self._form.ether_type, message, *self._hosts):
            ether_type = self._form.ether_type or min(len(message), 1500)
            self.sock.send(self._destination(message) + self._own + ether_type.to_bytes(2, "big") + message)

    def receive(self) -> bytes:
        """Raises BlockingIOError if no answer is waiting."""
        while not (answer := self._answer_in(self.sock.recv(LARGEST_FRAME))):
            pass
        return answer

    def drain(self) -> None:
        with suppress(OSError):
            while True:
                self.sock.recv(1)

    def _destination(self, message: bytes) -> bytes:
        """A daemon may take only what comes to its group, but on a real link others would get that too."""
        if not self._ends.is_private:
            return self._peer
        host = destination_of(self._form.ether_type, message)
        if not host or host == self._hosts[1]:
            return mac_bytes(self._form.group) or self._peer
        if len(host) == 16:
            return b"\x33\x33" + host[12:]
        return b"\xff" * 6 if host[0] == 0xFF else b"\x01\x00\x5e" + host[1:]

    def _answer_in(self, frame: bytes) -> bytes:
        form, message = self._form, frame[14:]
        is_from_target = frame[6:12] == self._peer or self._peer[0] & 1
        if not is_from_target or (frame[0] & 1 and not form.is_answered_to_group):  # hellos and adverts go to groups
            return b""
        if form.protocol is None:
            return message if form.ether_type else message[: int.from_bytes(frame[12:14], "big")]
        protocol, start, end = ip_payload(message)
        is_incidental = start < end and message[start] in form.ignored
        return message[:end] if protocol == form.protocol and not is_incidental else b""


def open_interface(name: str, ether_type: int = 0) -> socket.socket:
    """Without an EtherType it receives nothing. Raises OSError."""
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    try:
        sock.bind((name, ether_type))
        if sock.getsockname()[3] != ETHERNET_HARDWARE:
            raise OSError(errno.EMEDIUMTYPE, "it is not an Ethernet interface")
    except OSError:
        sock.close()
        raise
    return sock


def ip_payload(packet: bytes) -> tuple[int | None, int, int]:
    """Its protocol, and where it starts and ends."""
    if len(packet) >= 40 and packet[0] >> 4 == 6:
        protocol, start, end = packet[6], 40, 40 + int.from_bytes(packet[4:6], "big")
        while protocol in (0, 43, 60) and start + 1 < len(packet):  # extension headers
            protocol, start = packet[start], start + 8 + 8 * packet[start + 1]
        return protocol, start, min(end, len(packet))
    if len(packet) >= 20:
        return packet[9], 4 * (packet[0] & 0xF), min(int.from_bytes(packet[2:4], "big"), len(packet))
    return None, 0, 0


def own_host_on(interface: str, peer: str, ether_type: int) -> str:
    """The address that the system would send from, or nothing. Connecting a UDP socket sends no packet."""
    family, everyone = (socket.AF_INET6, "ff02::1") if ether_type == IPV6_TYPE else (socket.AF_INET, "224.0.0.1")
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        sock.connect((peer or everyone, 9))
        host: str = sock.getsockname()[0]
        return host.partition("%")[0] if any(packed_host(host)) else ""
    return ""


def ip_ether_type(packet: bytes) -> int:
    return IPV6_TYPE if packet and packet[0] >> 4 == 6 else IPV4_TYPE


def mac_bytes(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))


def packed_host(host: str) -> bytes:
    return ipaddress.ip_address(host).packed if host else b""
