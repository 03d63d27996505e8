"""Reads an input file, which may be compressed: a capture, a HAR file or a session file."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from fuzzproto.capture.compression import DamagedStream, decompressed
from fuzzproto.capture.flow import Flow
from fuzzproto.capture.formats import CAPTURE_MAGICS, unsupported_format
from fuzzproto.capture.har.entries import is_har
from fuzzproto.capture.har.flows import read_har
from fuzzproto.errors import JobError
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Session, TransportType, port_of
from fuzzproto.session.text import counted

Notify = Callable[[str], None]
Numbered = list[tuple[int, Flow | Session]]

_LARGEST_TEXT_FILE = 256 << 20


class Service(NamedTuple):
    port: str
    transport: TransportType | None = None

    def serves(self, source: Flow | Session) -> bool:
        return self.port == port_of(source.server) and self.transport in (None, source.transport)


def read_file(name: str, note: Notify, keylog: str | None, service: Service | None, flow: int | None) -> Numbered:
    """`service` and `flow` choose nothing here. They only bring in what would otherwise be left out.

    The connections that carried nothing come last.
    """
    label = "standard input" if name == "-" else name
    opened: Any = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    try:
        with opened as file:
            head, stream = decompressed(file, label)
            if head.startswith(CAPTURE_MAGICS):
                return _read_capture(stream, label, note, keylog, service, flow)
            content = _read_text(head, stream, label)
    except (EOFError, DamagedStream):
        raise JobError(f"{label} is compressed, but cut off or damaged; copy it again") from None
    if is_har(content) or Path(name).suffix.lower() == ".har":
        return list(enumerate(read_har(content, label, int(service.port) if service else None, note), 1))
    if content and b"sessions" not in content.replace(b"\0", b"") and b"legs" not in content:
        raise _unknown_format(label)
    return list(enumerate(load_sessions(content, label), 1))


def _read_capture(
    stream: BufferedIOBase, label: str, note: Notify, keylog: str | None, service: Service | None, chosen: int | None
) -> Numbered:
    from fuzzproto.capture.read import read_capture  # scapy takes a while to import

    capture = read_capture(stream, label, keylog)
    flows = capture.flows
    is_unlisted = 0 < (chosen or 0) - len(flows) <= len(capture.unlisted)
    if is_unlisted or (service and not any(map(service.serves, flows))):
        flows = flows + capture.unlisted
    for warning in capture.warnings:
        if flows or not warning.endswith(capture.obstacles):  # the error below names those
            note(f"{label}: {warning}")
    if flows:
        listed = [each for each in enumerate(flows, 1) if each[0] == chosen or each[0] not in capture.left_out]
        return [*listed, *enumerate(capture.empty, len(flows) + 1)]
    packets = counted(capture.packets, "packet")
    if capture.obstacles:
        raise JobError(f"{label} has {packets}, but nothing that can be played: {'; '.join(capture.obstacles)}")
    raise JobError(
        f"{label} has {packets}, but no TCP or UDP data; "
        "record again on the interface that the traffic uses, such as lo for a local server"
    )


def _read_text(head: bytes, stream: BufferedIOBase, label: str) -> bytes:
    if head.startswith((b"\x7fELF", b"#!")):
        raise JobError(f"{label} is a program, not a recording; put -- in front of the target's command")
    if known := unsupported_format(head):
        raise JobError(f"{label} is {known}")
    if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise _unknown_format(label)
    content = stream.read(_LARGEST_TEXT_FILE + 1)
    if len(content) > _LARGEST_TEXT_FILE:
        raise JobError(
            f"{label} is larger than {_LARGEST_TEXT_FILE >> 20} MiB, the limit for a session file or a HAR file; "
            "save fewer flows"
        )
    return content


def _unknown_format(label: str) -> JobError:
    return JobError(
        f"{label} is neither a capture (pcap or pcapng), a HAR file nor a session file; "
        "Wireshark can save other formats as pcapng"
    )
