"""Works out from raw sessions what their frames look like, and refuses sessions that cannot share a link."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address

from fuzzproto.capture.raw import INCIDENTAL_TYPES
from fuzzproto.errors import JobError
from fuzzproto.session.model import Address, Leg, Session, Side, TransportType, host_of, leaves, port_of
from fuzzproto.transport.frames import FrameFormat, ip_ether_type, ip_payload, mac_bytes


def frame_format(sessions: Sequence[Session]) -> FrameFormat:
    kinds = {kind for session in sessions for kind in _kinds(session)}
    if len(kinds) > 1:
        raise JobError("the input mixes EtherTypes, IP versions or IP protocols; choose one flow with --flow N")
    ((ether_type, protocol),) = kinds
    legs = [leg for session in sessions for leg in session.legs]
    answers = [leg for leg in legs if leg.sender is Side.SERVER]
    groups = [host for session in sessions if _is_group(host := host_of(session.server))]
    incidental = INCIDENTAL_TYPES.get((TransportType.IP, protocol or 0), b"")
    return FrameFormat(
        ether_type,
        protocol,
        group=groups[0] if groups and protocol is None else "",
        needs_hosts=any(addresses_in(leg) for leg in legs),
        is_link_local=any(host_of(session.client).startswith("fe80:") for session in sessions),
        is_answered=bool(answers),
        is_answered_to_group=any(_is_group(host_of(leg.dst)) for leg in answers),
        ignored=bytes(
            kind for kind in incidental if not any(body_of(leg.data)[:1] == bytes([kind]) for leg in answers)
        ),
    )


def addresses_in(leg: Leg) -> set[Address]:
    return {leaf.rule for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Address)}


def body_of(packet: bytes) -> bytes:
    _, start, end = ip_payload(packet)
    return packet[start:end]


def _kinds(session: Session) -> Iterator[tuple[int, int | None]]:
    """The EtherType, and the IP protocol."""
    if session.channels or any(leg.action for leg in session.legs):
        raise JobError("raw frames have no channels to open or close; take those out of the session file")
    number = port_of(session.server)
    if session.transport is TransportType.IP:
        packet = session.legs[0].data
        yield ip_ether_type(packet), int(number) if number.isdecimal() else ip_payload(packet)[0] or 0
    elif number.isdecimal() and int(number) < 1 << 16:
        yield int(number), None
    else:
        raise JobError("the session has no EtherType; give it in decimal, as in server: '[ff:ff:ff:ff:ff:ff]:2054'")


def _is_group(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_multicast or host == "255.255.255.255"
    with suppress(ValueError):
        return len(mac := mac_bytes(host)) == 6 and bool(mac[0] & 1)
    return False
