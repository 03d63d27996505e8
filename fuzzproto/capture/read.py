"""Reads a capture into flows, with warnings about anything that is missing from it."""

import gc
from io import BufferedIOBase
from typing import NamedTuple

from fuzzproto.capture.copies import COOKED_HEADERS, CopyFilter
from fuzzproto.capture.datagrams import DatagramFlows
from fuzzproto.capture.files import read_frames
from fuzzproto.capture.flow import Flow, flows_are
from fuzzproto.capture.packets import Decoder, Packet, RawPacket
from fuzzproto.capture.raw import RawFlows
from fuzzproto.capture.tcp import TcpFlows
from fuzzproto.capture.tls.flows import decrypt_flows
from fuzzproto.session.model import TransportType
from fuzzproto.session.text import counted


class Capture(NamedTuple):
    flows: list[Flow]  # numbered from 1; each has a turn
    packets: int
    warnings: list[str]
    left_out: frozenset[int]  # the numbers of flows that are still encrypted, among others that are not
    unlisted: list[Flow]  # raw traffic beside `flows`
    obstacles: tuple[str, ...]  # why other packets cannot be played
    empty: list[Flow]  # connections that carried nothing, as for an empty file


def read_capture(stream: BufferedIOBase, name: str, keylog: str | None = None) -> Capture:
    """Decrypts TLS with the secrets inside the file, and those in `keylog` or else in $SSLKEYLOGFILE."""
    collecting = gc.isenabled()
    gc.disable()  # millions of small tuples and no cycles: collecting would take a third of the time
    try:
        return _read(stream, name, keylog)
    finally:
        if collecting:
            gc.enable()


def _read(stream: BufferedIOBase, name: str, keylog: str | None) -> Capture:
    warnings: list[str] = []
    embedded_keylogs: list[bytes] = []
    decoder, copies = Decoder(), CopyFilter()
    tcp, udp, raw = TcpFlows(), DatagramFlows(TransportType.UDP), RawFlows()
    frame = shortened_packets = snapshot_length = 0
    has_tcp = False
    for frame, (link_type, data, cut) in enumerate(read_frames(stream, name, warnings, embedded_keylogs), 1):
        decoded = decoder.decode_any(link_type, data, cut)
        if decoded is None:
            continue
        packet = decoded if isinstance(decoded, Packet) else decoded.packet
        if len(packet.payload) < packet.size:
            shortened_packets += 1
            snapshot_length = max(snapshot_length, len(data))
        if packet.flags is not None:  # to TCP, a copy is a retransmission
            has_tcp = True
            tcp.add(packet, packet.flags, frame)
        elif link_type in COOKED_HEADERS and copies.is_copy(link_type, data):
            continue
        elif isinstance(decoded, RawPacket):
            raw.add(decoded, frame)
        else:
            udp.add(packet, frame)
    flows = sorted([*tcp.flows(), *udp.flows()], key=lambda flow: flow.first_frame)
    flows, unlisted = _with_raw(flows, raw, has_tcp or bool(decoder.refused))
    flows, left_out, tls_warnings = decrypt_flows(flows, name, keylog, embedded_keylogs)
    warnings += decoder.warnings() + tls_warnings
    if damaged := [number for number, flow in enumerate(flows, 1) if flow.missing and number not in left_out]:
        cause = (
            f"a snapshot length of {snapshot_length} bytes truncated {counted(shortened_packets, 'packet')}; "
            "record again with tcpdump -s 0"
            if shortened_packets
            else "there is a gap where TCP segments are missing from the capture"
        )
        if not shortened_packets and all(flows[number - 1].tls_from is not None for number in damaged):
            cause = "there is a gap where encrypted records are missing from the capture, or damaged"
        warnings.append(
            f"{flows_are(damaged)} incomplete: {cause}. Whole legs are kept; the others are shown but not sent"
        )
    obstacles = (*decoder.refused, *sorted(() if has_tcp or decoder.refused else decoder.not_ip))
    return Capture(flows, frame, warnings, left_out, unlisted, obstacles, tcp.empty)


def _with_raw(flows: list[Flow], raw: RawFlows, has_other_packets: bool) -> tuple[list[Flow], list[Flow]]:
    """The flows that the capture was most likely made for, and the remaining raw ones."""
    deliberate, incidental = raw.deliberate(), raw.incidental()
    if flows:
        return flows, deliberate + incidental
    if deliberate or has_other_packets:
        return deliberate, incidental
    return incidental, []
