"""Asks Wireshark's dissectors about messages, by running tshark.

Each message goes to tshark whole, in a packet of its own. Every offset then counts from the message, however it was
segmented, fragmented or tunnelled on the wire.
"""

import re
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import IO, NamedTuple

from fuzzproto.capture.flow import Flow
from fuzzproto.capture.write import LARGEST_SEGMENT, PcapConversation, PcapFile
from fuzzproto.errors import JobError
from fuzzproto.infer.pdml import Hint, hints_in
from fuzzproto.session.model import Leg, Side, TransportType, port_of

MOST_MESSAGES = 400
_MOST_BYTES = 120_000
_MOST_FIELDS = 25_000
_MOST_CONSIDERED = 10_000  # messages, among which those are chosen
_SECONDS = 20  # only a dissector that hangs takes this long
_HEADERS = {TransportType.TCP: 40, TransportType.UDP: 28}
_OPTIONS = ("-n", "-T", "pdml", "-o", "tcp.desegment_tcp_streams:FALSE", "-o", "http.decompress_body:FALSE")
_TRANSPORT_LAYER = re.compile(rb'<proto name="(?:tcp|udp)"')
_PROTOCOL_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_BAD_RULE = re.compile(r'Valid protocols for layer type "(tcp|udp)\.port"')

Messages = Iterable[tuple[Flow, Iterable[tuple[Leg, bytes]]]]


class DecodeAs(NamedTuple):
    """One of tshark's protocols, and the server ports that speak it."""

    protocol: str
    ports: Sequence[tuple[TransportType, str]]

    @property
    def arguments(self) -> list[str]:
        return [word for transport, port in self.ports for word in ("-d", f"{transport}.port=={port},{self.protocol}")]


class _Recorded(NamedTuple):
    flow_number: int
    place: int  # within its flow
    flow: Flow
    sender: Side
    data: bytes


class _TsharkError(Exception):
    """Holds what tshark said."""


def dissect(
    messages: Messages, note: Callable[[str], None], decode_as: DecodeAs | None = None
) -> dict[bytes, list[Hint]]:
    """Returns the dissectors' fields for each message.

    If tshark fails, `note` is told, and inference works alone. With `decode_as` that is an error.
    """
    tshark = _tshark(decode_as)
    if tshark is None:
        note("tshark is not installed, so tokens come from inference alone and have no names")
        return {}
    recorded = list(islice(_recorded(messages), _MOST_CONSIDERED))
    chosen = _chosen(recorded)
    hints: dict[bytes, list[Hint]] = {}
    rules = decode_as.arguments if decode_as else []
    with tempfile.TemporaryDirectory() as folder:
        path, fields = Path(folder, "messages.pcap"), 0
        frames = _write(chosen, path)
        try:
            with closing(_packets([tshark, *_OPTIONS, *rules, "-r", str(path)])) as packets:
                for number, layers in enumerate(packets, 1):
                    if (message := frames.get(number)) and not hints.get(message.data):
                        whole = message.data[: LARGEST_SEGMENT - 1]  # a field that was cut short has no true end
                        hints[message.data] = hints_in(layers, whole, _HEADERS[message.flow.transport])
                    if (fields := fields + layers.count(b"<field ")) > _MOST_FIELDS:
                        break
        except (OSError, _TsharkError) as error:
            if decode_as:
                raise _refusal(decode_as, str(error)) from None
            note(f"tshark failed, so tokens come from inference alone ({_reason(str(error))})")
            return hints
    if len(recorded) == _MOST_CONSIDERED or any(message.data not in hints for message in recorded):
        note(f"only {len(hints)} distinct messages were dissected; choose with --port or --flow to reach others")
    return hints


def _recorded(messages: Messages) -> Iterator[_Recorded]:
    for number, (flow, legs) in enumerate(messages):
        whole = ((leg.sender, data) for leg, data in legs if data and not leg.missing)
        yield from (_Recorded(number, place, flow, *message) for place, message in enumerate(whole))


def _chosen(recorded: Sequence[_Recorded]) -> list[_Recorded]:
    """One message of each shape, then a second of each, and so on, and exact repeats last.

    Many dissectors keep state. So early messages go first, and each comes with the one before it, such as its request.
    """
    seen: Counter[Hashable] = Counter()
    ranks = []
    for message in recorded:
        shape = port_of(message.flow.server), message.sender, len(message.data)
        ranks.append((seen[message.data] > 0, seen[shape], message.place))
        seen[shape] += message.data not in seen
        seen[message.data] += 1
    taken: set[int] = set()
    size = 0
    for at in sorted(range(len(recorded)), key=ranks.__getitem__):
        new = {at, at - 1 if recorded[at].place else at} - taken
        added = sum(min(len(recorded[each].data), LARGEST_SEGMENT) for each in new)
        if len(taken) + len(new) <= MOST_MESSAGES and size + added <= _MOST_BYTES:
            taken |= new
            size += added
    return [recorded[at] for at in sorted(taken)]


def _write(messages: Sequence[_Recorded], path: Path) -> dict[int, _Recorded]:
    """Returns the message of each frame that has one."""
    frames = {}
    with path.open("wb") as stream:
        file = PcapFile(stream)
        for number, (first, *others) in groupby(messages, lambda message: message.flow_number):
            client = (f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}", int(port_of(first.flow.client)))
            server = ("192.0.2.1", int(port_of(first.flow.server)))
            conversation = PcapConversation(file, first.flow.transport, client, server)
            for message in (first, *others):
                conversation.send(message.sender, message.data[:LARGEST_SEGMENT])
                frames[file.frames] = message
    return frames


def check_protocol(decode_as: DecodeAs) -> None:
    """Raises JobError unless tshark can read the protocol on those ports."""
    dissect((), lambda _: None, decode_as)


def _tshark(decode_as: DecodeAs | None) -> str | None:
    tshark = shutil.which("tshark")
    if decode_as and not _PROTOCOL_NAME.fullmatch(decode_as.protocol):  # tshark has a syntax of commas and spaces
        raise JobError(f"--decode-as takes the name of one protocol, such as mqtt, not {decode_as.protocol!r}")
    if decode_as and not tshark:
        raise JobError(f"--decode-as {decode_as.protocol} needs tshark, which is not installed")
    return tshark


def _refusal(decode_as: DecodeAs, said: str) -> JobError:
    if not (layer := _BAD_RULE.search(said)):
        return JobError(f"--decode-as {decode_as.protocol} needs tshark, which failed ({_reason(said)})")
    return JobError(
        f"--decode-as {decode_as.protocol}: neither a model nor tshark reads such a protocol over {layer[1].upper()}; "
        f"'tshark -d {layer[1]}.port==1,list' lists the names that tshark knows"
    )


def _reason(said: str) -> str:
    lines = [line for line in said.splitlines() if line.strip() and not line.startswith("Running as user")]
    return lines[0] if lines else "it gave no reason"


def _packets(command: Sequence[str]) -> Generator[bytes, None, None]:
    """Runs tshark for as long as its packets are taken."""
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        timer = threading.Timer(_SECONDS, process.kill)
        timer.start()
        try:
            yield from _application_layers(process.stdout)
            if process.wait():
                errors.seek(0)
                raise _TsharkError(errors.read().decode(errors="replace"))
        finally:
            timer.cancel()
            timer.join()
            process.kill()


def _application_layers(pdml: IO[bytes]) -> Iterator[bytes]:
    """For each packet, what follows its transport layer. The rest is most of the text, and is never parsed."""
    rest = b""
    while chunk := pdml.read(max(1 << 16, len(rest))):
        *packets, rest = (rest + chunk).split(b"</packet>")
        for packet in packets:
            transport = _TRANSPORT_LAYER.search(packet)
            yield packet[transport.end() :].partition(b"</proto>")[2] if transport else b""
