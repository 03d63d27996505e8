"""Opens an INPUT (a capture, a session file, a model or a grammar), and picks the conversations that are meant."""

import gzip
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, NamedTuple

from fuzzproto.api.grammars import is_grammar, sample_sessions
from fuzzproto.capture.flow import Flow
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.plan import rule_weights
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Session, Side, TransportType, port_of
from fuzzproto.session.text import counted

Notify = Callable[[str], None]

_CAPTURE_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x4d\x3c\xb2\xa1", b"\n\r\r\n")
_LARGEST_SESSION_FILE = 256 << 20
_SERVICES_LISTED = 15


class Service(NamedTuple):
    port: str
    transport: TransportType | None = None


@dataclass(frozen=True, slots=True)
class InputOptions:
    """Which conversations of an input are meant, and how they are read."""

    flow: int | None = None
    service: Service | None = None
    dissect: bool = True
    side: Side = Side.CLIENT  # the one that we play
    extensions: Extensions = field(default_factory=Extensions)
    grammar: str | None = None
    rule_weights: Mapping[str, float] = field(default_factory=dict)

    @staticmethod
    def of(settings: Settings, side: Side = Side.CLIENT) -> "InputOptions":
        if settings.flow and settings.port:
            raise JobError("give either --flow or --port, not both")
        service = None
        if port := settings.port:
            service = Service(port.number, TransportType(port.transport) if port.transport else None)
        extensions, weights = Extensions(settings.plugin), rule_weights(dict(settings.weight))
        return InputOptions(
            settings.flow, service, not settings.no_dissect, side, extensions, settings.grammar, weights
        )


@dataclass(frozen=True, slots=True)
class Conversation:
    """Tokenizing waits until a conversation is chosen, since a capture may hold very many."""

    number: int
    source: Flow | Session
    is_modelled: bool = False

    @property
    def service(self) -> Service:
        return Service(port_of(self.source.server), self.source.transport)


def is_model(name: str, extensions: Extensions) -> bool:
    """A file of that name comes first."""
    return name.isidentifier() and not Path(name).is_file() and name in extensions.model_names()


def read_input(name: str, note: Notify, options: InputOptions) -> list[Conversation]:
    """A model has other conversations for each side that we may play."""
    if is_model(name, options.extensions):
        from fuzzproto.infer.layouts.conversations import model_sessions

        sessions = model_sessions(options.extensions.model(name), options.side, name)
        return [Conversation(*each, is_modelled=True) for each in enumerate(sessions, 1)]
    if is_grammar(name):
        return [Conversation(*each) for each in enumerate(sample_sessions(name, options.side, options.rule_weights), 1)]
    label = "standard input" if name == "-" else name
    try:
        with _opened(name) as (head, stream):
            found = (
                _read_capture(stream, label, note)
                if head[:4] in _CAPTURE_MAGICS
                else _read_session_file(head, stream, label)
            )
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise JobError(f"{label} is compressed, but cut off or damaged; copy it again") from None
    except OSError as error:
        raise JobError(
            f"cannot read {label}: {error.strerror}; "
            f"give a capture, a session file, or one of the models: {', '.join(options.extensions.model_names())}"
        ) from None
    return [Conversation(number, source) for number, source in enumerate(found, 1)]


class _Rejoined(RawIOBase):
    """A stream with its first bytes put back. A pipe cannot seek, and a peek at one may come up short."""

    def __init__(self, head: bytes, rest: BufferedIOBase) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._head:
            return self._rest.readinto1(buffer)
        size = min(len(buffer), len(self._head))
        buffer[:size], self._head = self._head[:size], self._head[size:]
        return size


@contextmanager
def _opened(name: str) -> Iterator[tuple[bytes, BufferedIOBase]]:
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        if (head := stream.read(32)).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.GzipFile(fileobj=BufferedReader(_Rejoined(head, stream))))
            head = stream.read(32)
        yield head, BufferedReader(_Rejoined(head, stream), 1 << 16)


def _read_capture(stream: BufferedIOBase, label: str, note: Notify) -> Sequence[Flow | Session]:
    from fuzzproto.capture.read import read_capture  # scapy takes a while to import

    capture = read_capture(stream, label)
    for warning in capture.warnings:
        note(f"{label}: {warning}")
    if not capture.flows:
        raise JobError(
            f"{label} has {counted(capture.packets, 'packet')}, but no TCP or UDP data; "
            "record again on the interface that the traffic uses, such as lo for a local server"
        )
    return capture.flows


def _read_session_file(head: bytes, stream: BufferedIOBase, label: str) -> Sequence[Flow | Session]:
    content = (
        stream.read(_LARGEST_SESSION_FILE + 1) if b"\0" not in head or head[:2] in (b"\xff\xfe", b"\xfe\xff") else None
    )
    if head.startswith((b"\x7fELF", b"#!")):
        raise JobError(f"{label} is a program, not a recording; put -- in front of the target's command")
    if content is None or (content and b"sessions" not in content.replace(b"\0", b"") and b"legs" not in content):
        raise JobError(
            f"{label} is neither a capture (pcap or pcapng, plain or gzip) nor a session file; "
            "Wireshark can save other formats as pcapng"
        )
    if len(content) > _LARGEST_SESSION_FILE:
        raise JobError(
            f"{label} is larger than {_LARGEST_SESSION_FILE >> 20} MiB, the limit for a session file; "
            "import fewer flows"
        )
    return load_sessions(content, label)


def by_number(conversations: Sequence[Conversation], number: int, name: str) -> Conversation:
    if number > len(conversations):
        raise JobError(
            f"{name} has {counted(len(conversations), 'flow')}, and no flow {number}; 'fuzzproto show' lists them"
        )
    return conversations[number - 1]


def choose(conversations: Sequence[Conversation], options: InputOptions, name: str) -> Sequence[Conversation]:
    """All the conversations with one service. A session that names no server goes with any."""
    if options.flow:
        return [by_number(conversations, options.flow, name)]
    wanted, chosen = options.service, conversations
    if wanted:
        chosen = [
            item
            for item in conversations
            if item.service in (wanted, Service(wanted.port, wanted.transport or item.service.transport))
        ]
    services = Counter(item.service for item in chosen or conversations)
    if chosen and sum(bool(service.port) for service in services) <= 1:
        return chosen
    listing = [
        f"\n  --port {port}/{transport}  {counted(count, 'flow')}"
        for (port, transport), count in services.most_common(_SERVICES_LISTED)
    ]
    if len(services) > _SERVICES_LISTED:
        listing.append(f"\n  and {len(services) - _SERVICES_LISTED} more")
    problem = "holds several services" if chosen or not wanted else f"has no such service on port {wanted.port}"
    raise JobError(
        f"{name} {problem}; "
        f"choose one with --port, or one flow with --flow N ('fuzzproto show' lists them):{''.join(listing)}"
    )
