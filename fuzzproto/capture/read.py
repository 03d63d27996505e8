"""Reads a capture into flows, with warnings about anything that is missing from it."""

import gc
from io import BufferedIOBase
from typing import NamedTuple

from fuzzproto.capture.files import read_frames
from fuzzproto.capture.flow import Flow
from fuzzproto.capture.packets import Decoder
from fuzzproto.capture.tcp import TcpFlows
from fuzzproto.capture.udp import UdpFlows
from fuzzproto.session.text import counted

_FLOWS_NAMED = 5


class Capture(NamedTuple):
    flows: list[Flow]
    packets: int
    warnings: list[str]


def read_capture(stream: BufferedIOBase, name: str) -> Capture:
    collecting = gc.isenabled()
    gc.disable()  # millions of small tuples and no cycles: collecting would take a third of the time
    try:
        return _read(stream, name)
    finally:
        if collecting:
            gc.enable()


def _read(stream: BufferedIOBase, name: str) -> Capture:
    warnings: list[str] = []
    decoder, tcp, udp = Decoder(), TcpFlows(), UdpFlows()
    frame = shortened_packets = snapshot_length = 0
    for frame, (link_type, data, shortened) in enumerate(read_frames(stream, name, warnings), 1):
        packet = decoder.decode(link_type, data, shortened)
        if packet is None:
            continue
        if len(packet.payload) < packet.size:
            shortened_packets += 1
            snapshot_length = max(snapshot_length, len(data))
        if packet.flags is None:
            udp.add(packet, frame)
        else:
            tcp.add(packet, packet.flags, frame)
    flows = sorted([*tcp.flows(), *udp.flows()], key=lambda flow: flow.first_frame)
    warnings += decoder.warnings()
    if damaged := [str(number) for number, flow in enumerate(flows, 1) if flow.missing]:
        cause = (
            f"a snapshot length of {snapshot_length} bytes truncated {counted(shortened_packets, 'packet')}; "
            "record again with tcpdump -s 0"
            if shortened_packets
            else "there is a gap where TCP segments are missing from the capture"
        )
        named = ", ".join(damaged[:_FLOWS_NAMED]) + (", ..." if len(damaged) > _FLOWS_NAMED else "")
        subject = f"flow {named} is" if len(damaged) == 1 else f"flows {named} are"
        warnings.append(f"{subject} incomplete: {cause}. Whole legs are kept; the others are shown but not sent")
    return Capture(flows, frame, warnings)
