"""Asks Wireshark's dissectors about messages, through pyshark.

Each message goes to tshark whole, in a packet of its own. Every offset then counts from the message, however it was
segmented, fragmented or tunnelled on the wire.
"""

import asyncio
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from fuzzproto.capture.flow import Flow
from fuzzproto.capture.write import LARGEST_SEGMENT, PcapConversation, PcapFile
from fuzzproto.infer.dissector_hints import Hint
from fuzzproto.session.model import Leg, TransportType, port_of

MOST_MESSAGES = 400
_MOST_BYTES = 1 << 20
_SECONDS = 20
_HEADERS = {TransportType.TCP: 40, TransportType.UDP: 28}
_UNDISSECTED = ("raw", "ip", "tcp", "udp", "data", "fake-field-wrapper")

Messages = Iterable[tuple[Flow, Iterable[tuple[Leg, bytes]]]]


def dissect(messages: Messages, note: Callable[[str], None]) -> dict[bytes, list[Hint]]:
    """Returns the dissectors' fields for each message. If tshark fails, `note` is told, and inference works alone."""
    tshark = shutil.which("tshark")
    if tshark is None:
        note("tshark is not installed, so tokens come from inference alone and have no names")
        return {}
    hints: dict[bytes, list[Hint]] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.pcap")
        with path.open("wb") as stream:
            frames, complete = _write(messages, stream)

        def take(packet: Any) -> None:
            if int(packet.number) in frames:
                data, header = frames[int(packet.number)]
                hints.setdefault(data, list(_hints(packet, data, header)))

        try:
            _run(tshark, path, take)
        except TimeoutError:
            complete = False
        except Exception as error:  # pyshark lets many kinds through
            note(f"tshark failed, so tokens come from inference alone ({str(error).strip().partition(chr(10))[0]})")
    if not complete:
        note(
            f"only the first {len(hints)} distinct messages were dissected; "
            "choose with --port or --flow to reach others"
        )
    return hints


def _write(messages: Messages, stream: BinaryIO) -> tuple[dict[int, tuple[bytes, int]], bool]:
    """Returns each frame's message and header size, and whether that was all of them."""
    file = PcapFile(stream)
    frames: dict[int, tuple[bytes, int]] = {}
    for number, (flow, legs) in enumerate(messages):
        if flow.transport.is_raw:
            continue
        client = (f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}", int(port_of(flow.client)))
        conversation = PcapConversation(file, flow.transport, client, ("192.0.2.1", int(port_of(flow.server))))
        for leg, data in legs:
            if len(frames) == MOST_MESSAGES or stream.tell() > _MOST_BYTES:
                return frames, False
            if data and not leg.missing:
                conversation.send(leg.sender, data[:LARGEST_SEGMENT])
                frames[file.frames] = data, _HEADERS[flow.transport]
    return frames, True


def _run(tshark: str, path: Path, take: Callable[[Any], None]) -> None:
    import pyshark

    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns when pyshark reaps tshark first
    loop = asyncio.new_event_loop()  # our own, or pyshark would replace the SIGCHLD handler
    options = ["-n", "-o", "tcp.desegment_tcp_streams:FALSE"]  # -n: look up no names
    try:
        capture = pyshark.FileCapture(
            str(path), tshark_path=tshark, eventloop=loop, keep_packets=False, custom_parameters=options
        )
        try:
            capture.apply_on_packets(take, timeout=_SECONDS)
        finally:
            with suppress(Exception):
                capture.close()
    finally:
        loop.close()


def _hints(packet: Any, data: bytes, header: int) -> Iterator[Hint]:
    if any(layer.layer_name == "_ws.malformed" for layer in packet.layers):
        return  # most likely another protocol on a well-known port
    for layer in packet.layers:
        if layer.layer_name.lower() in _UNDISSECTED:
            continue
        for field in (field for container in layer._all_fields.values() for field in container.all_fields):
            start = int(field.pos or 0) - header
            end = start + int(field.size or 0)
            written = field.unmaskedvalue or field.raw_value
            # A field of decompressed or decrypted data has offsets into that, and so other bytes than ours.
            if not field.hide and 0 <= start < end <= len(data) and (not written or written == data[start:end].hex()):
                yield Hint(start, end, field.name, None if field.unmaskedvalue else _number(field.show or ""))


def _number(shown: str) -> int | None:
    with suppress(ValueError):
        return int(shown, 16 if shown.startswith("0x") else 10) if shown[:1].isdigit() else None
    return None
