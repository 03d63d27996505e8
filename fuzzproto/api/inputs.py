"""Opens an INPUT (a recording, a session file, a model or a grammar), and picks the conversations that are meant."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from fuzzproto.api.grammars import is_grammar, sample_sessions
from fuzzproto.api.input_files import Notify as Notify
from fuzzproto.api.input_files import Service as Service
from fuzzproto.api.input_files import read_file
from fuzzproto.capture.flow import Flow
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.plan import rule_weights
from fuzzproto.session.model import Session, Side, TransportType, port_of
from fuzzproto.session.text import counted

_SERVICES_LISTED = 15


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
    keylog: str | None = None
    decode_as: str | None = None  # a model, or one of tshark's protocols
    is_preview: bool = False  # whether one budget of work covers the whole input, as for `show`
    is_played: bool = False  # rather than only shown or converted
    picks_plugins: bool = True

    def chosen_model(self, transport: TransportType) -> str | None:
        """The model that `decode_as` names, if that is for this transport."""
        name = self.decode_as
        is_model = name and name in self.extensions.model_names()
        return name if name and is_model and self.extensions.model(name).transport == transport else None

    @staticmethod
    def of(settings: Settings, side: Side = Side.CLIENT) -> "InputOptions":
        if settings.flow and settings.port:
            raise JobError("give either --flow or --port, not both")
        if settings.decode_as is not None and settings.no_dissect:
            raise JobError("give either --decode-as or --no-dissect, not both")
        if settings.decode_as == "":
            raise JobError("--decode-as needs the name of a protocol, such as mqtt")
        service = None
        if port := settings.port:
            service = Service(port.number, TransportType(port.transport) if port.transport else None)
        extensions, weights = Extensions(settings.plugin), rule_weights(dict(settings.weight))
        return InputOptions(
            settings.flow,
            service,
            not settings.no_dissect,
            side,
            extensions,
            settings.grammar,
            weights,
            settings.keylog,
            settings.decode_as,
            picks_plugins=not (settings.no_auto_plugin or settings.no_dissect),
        )


@dataclass(frozen=True, slots=True)
class Conversation:
    """Tokenizing waits until a conversation is chosen, since a capture may hold very many."""

    number: int
    source: Flow | Session
    is_modelled: bool = False
    is_plain: bool = False  # the plugins have unwrapped it
    warnings: Sequence[str] = ()  # that they gave meanwhile

    @property
    def is_empty(self) -> bool:
        return isinstance(self.source, Flow) and not self.source.turns

    @property
    def service(self) -> Service:
        return Service(port_of(self.source.server), self.source.transport)


def is_model(name: str, extensions: Extensions) -> bool:
    """A file of that name comes first."""
    return name.isidentifier() and not Path(name).is_file() and name in extensions.model_names()


def read_input(name: str, note: Notify, options: InputOptions, with_empty: bool = False) -> list[Conversation]:
    """A model has other conversations for each side that we may play.

    A connection that carried nothing matters only where a message has announced it.
    """
    if is_model(name, options.extensions):
        from fuzzproto.infer.layouts.conversations import model_sessions

        sessions = model_sessions(options.extensions.model(name), options.side, name)
        return [Conversation(*each, is_modelled=True) for each in enumerate(sessions, 1)]
    if is_grammar(name):
        return [Conversation(*each) for each in enumerate(sample_sessions(name, options.side, options.rule_weights), 1)]
    try:
        found = read_file(name, note, options.keylog, options.service, options.flow)
    except OSError as error:
        raise JobError(
            f"cannot read {'standard input' if name == '-' else name}: {error.strerror}; "
            f"give a capture, a session file, or one of the models: {', '.join(options.extensions.model_names())}"
        ) from None
    return [item for item in starmap(Conversation, found) if with_empty or not item.is_empty]


def by_number(conversations: Sequence[Conversation], number: int, name: str) -> Conversation:
    """Numbers have gaps where a capture's flows are left out."""
    for item in conversations:
        if item.number == number:
            return item
    raise JobError(
        f"{name} has {counted(len(conversations), 'flow')}, and no flow {number}; 'fuzzproto show' lists them"
    )


def choose(conversations: Sequence[Conversation], options: InputOptions, name: str) -> Sequence[Conversation]:
    """All the conversations with one service. A session that names no server goes with any."""
    if options.flow:
        return [by_number(conversations, options.flow, name)]
    wanted, chosen = options.service, conversations
    if wanted:
        chosen = [item for item in conversations if wanted.serves(item.source)]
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
