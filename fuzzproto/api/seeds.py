"""Makes sessions of the chosen conversations, with what plugins, models and dissectors know of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from fuzzproto.api.detail_budget import CONTENT_EFFORT, divided, is_large
from fuzzproto.api.grammars import is_grammar, with_grammar
from fuzzproto.api.inputs import Conversation, InputOptions, Notify, Service, is_model, read_input
from fuzzproto.api.plugin_choice import in_plain_text, pipeline_for
from fuzzproto.api.protocol_readers import SAMPLED_FLOWS, ProtocolReaders
from fuzzproto.api.related import Selection, members, select
from fuzzproto.api.sampling import MOST_FLOWS, sample
from fuzzproto.capture.flow import Flow
from fuzzproto.errors import JobError
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.plugin import Plugin
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.channels.join import TokenizedFlow, joined, with_tls
from fuzzproto.infer.channels.split import by_connection
from fuzzproto.infer.plugin_fields import marked, unused_names
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.session.model import Session, Side, walk
from fuzzproto.session.text import harmless

_MOST_WARNINGS = 10  # from plugins
_SMALL_INPUT = 30_000  # bytes
_FULLY_SEARCHED = 4  # services; more than these share the same amount of work
_MOST_MODELLED = 20_000  # tokens in a preview, which take about a second


class Inputs(NamedTuple):
    sessions: list[Session]
    model: str | None
    grammar: tuple[str, str] | None  # its text and its file's name


def load_chosen(name: str, options: InputOptions, note: Notify) -> list[Session]:
    return list(joined_sessions(select(read_input(name, note, options, with_empty=True), options, name, note), note))


def _load_sample(name: str, options: InputOptions, note: Notify) -> Iterator[Session]:
    """A client may ask for anything that was recorded, so only a server's test leaves conversations out."""
    selection = select(read_input(name, note, options, with_empty=True), replace(options, is_played=True), name, note)
    chosen = selection.chosen
    flows = [item.source for item in chosen if isinstance(item.source, Flow)]
    if options.side is Side.SERVER:
        return (part for session in joined_sessions(selection, note) for part in by_connection(session))
    if len(flows) <= MOST_FLOWS:
        return joined_sessions(selection, note)
    kept = [chosen[index] for index in sample(flows, options.side)]
    note(f"{name} has {len(flows):,} flows; {len(kept):,} are played, a few of each shape. --flow N picks another")
    return joined_sessions(selection._replace(chosen=kept), note, teachers=chosen[:MOST_FLOWS])


def joined_sessions(
    selection: Selection, note: Notify, teachers: Sequence[Conversation] | None = None
) -> Iterator[Session]:
    """One for each group of flows. Inference also learns from the `teachers`, by default from all that was found."""
    chosen, found, ties, options = selection
    groups = list(ties.groups(item.number for item in chosen))
    needed = {item.number: item for item in members(groups, found, ties)}
    among = {item.number: item for item in (found if teachers is None else teachers)} | needed
    spoken = [item for item in needed.values() if not item.is_empty]
    teaching = [among[number] for number in sorted(among) if not among[number].is_empty]
    sessions = {number: Session(item.source.transport, ()) for number, item in needed.items()}
    sessions |= zip((item.number for item in spoken), sessions_of(spoken, teaching, options, note, chosen), strict=True)
    for group in groups:
        flows = {number: source for number in group if isinstance(source := needed[number].source, Flow)}
        parts = {number: TokenizedFlow(flow, sessions[number]) for number, flow in flows.items()}
        yield joined(parts, ties) if parts else sessions[group[0]]


def load_seeds(names: Sequence[str], options: InputOptions, note: Notify) -> Inputs:
    """The sessions to play: those in which our side has something to send, without exact repeats."""
    side, extensions = options.side, options.extensions
    distinct: dict[tuple[Any, ...], Session] = {}
    for name in names:
        for session in _load_sample(name, options, note):
            if ours := session.sent_by(side):  # a server's answers are told apart by their requests too
                telling = ours if side is Side.CLIENT else range(len(session.legs))
                distinct.setdefault(tuple((index, session.legs[index].tokens) for index in telling), session)
    if not distinct:
        raise JobError(
            f"{', '.join(names)}: the {side} has no whole leg that may be sent; "
            "record the conversation from its start, and in full"
            + (", or if only one side speaks, test the other with 'fuzzproto fuzz'" if side is Side.SERVER else "")
        )
    sessions = list(distinct.values())
    for warning in unused_names(PluginPipeline(extensions.plugins(), side, 0), sessions, side):
        note(warning)
    named = model = next((name for name in names if is_model(name, extensions)), None)
    is_plain_text = extensions.including(sessions[0].plugins, names[0]).unwraps and not sessions[0].legs[0].name
    model = model or options.chosen_model(sessions[0].transport)
    if (
        not model
        and not options.decode_as
        and options.dissect
        and not is_plain_text
        and not sessions[0].transport.is_raw
    ):
        model = extensions.recognised([session.legs[0].data for session in sessions[:SAMPLED_FLOWS]])
    if side is Side.SERVER and not any(leg.name for session in sessions for leg in session.legs):
        from fuzzproto.infer.reflected_ids import with_reflected_ids

        sessions = with_reflected_ids(sessions)
    grammar = options.grammar or next(filter(is_grammar, names), None)
    grammar = grammar or (named if named and extensions.model(named).grammar else None)
    sessions, text = with_grammar(sessions, side, grammar, extensions, note) if grammar else (sessions, None)
    if not grammar and any(grammar_marks(sessions, side)):
        note("the input names rules of a grammar, but nothing is generated without --grammar FILE")
    return Inputs(sessions, model, text)


def sessions_of(
    chosen: Sequence[Conversation],
    among: Sequence[Conversation],
    options: InputOptions,
    note: Notify,
    meant: Sequence[Conversation] = (),
) -> Iterator[Session]:
    """A session file's own plugins run only when it is played.

    `meant` are those that the user chose, if the others only came with them.
    """
    extensions = options.extensions
    if isinstance(first := chosen[0].source, Session) and (
        chosen[0].is_modelled or extensions.plugins() or _is_marked_for_the_peer(chosen, options)
    ):
        extensions = extensions.including(first.plugins, "the input")
    options, services = replace(options, extensions=extensions), {item.service for item in chosen}
    if extensions.unwraps:
        among = [in_plain_text(item, options) for item in among if item.service in services]
        plain = {item.number: item for item in among}
        chosen = [plain[item.number] for item in chosen]
        for warning in list(dict.fromkeys(each for item in chosen for each in item.warnings))[:_MOST_WARNINGS]:
            note(harmless(warning))
    plugins, labels = extensions.plugins(), extensions.labels()
    readers = ProtocolReaders(options, {item.service for item in meant or chosen})
    framer = pipeline_for(chosen[0], options).framer
    sessions = _tokenized(chosen, among, readers, framer, options.is_preview, note)
    for item, session in zip(chosen, sessions, strict=True):
        if plugins:
            session = replace(marked(session, pipeline_for(item, options), options.side), plugins=labels)
        yield with_tls(session, item.source) if isinstance(item.source, Flow) else session


def _is_marked_for_the_peer(chosen: Sequence[Conversation], options: InputOptions) -> bool:
    """A session file has its plugins' fields on one side only, which may not be the one that is now to be played."""
    legs = (leg for item in chosen if isinstance(item.source, Session) for leg in item.source.legs)
    wrapping = (leg.sender for leg in legs if any(token.wrapped for token in walk(leg.tokens)))
    return options.is_played and set(wrapping) == {options.side.other}


def sessions_by_service(
    chosen: Sequence[Conversation], among: Sequence[Conversation], options: Mapping[Service, InputOptions], note: Notify
) -> Iterator[Session]:
    """As `sessions_of`, where services differ in their plugins."""
    alike: dict[Extensions, list[Conversation]] = {}
    for item in chosen:
        alike.setdefault(options[item.service].extensions, []).append(item)
    made = {extensions: sessions_of(own, among, options[own[0].service], note) for extensions, own in alike.items()}
    yield from (next(made[options[item.service].extensions]) for item in chosen)


def _tokenized(
    chosen: Sequence[Conversation],
    among: Sequence[Conversation],
    readers: ProtocolReaders,
    framer: Plugin | None,
    is_preview: bool,
    note: Notify,
) -> Iterator[Session]:
    """With what all the conversations of their service have to teach."""
    flows = [item for item in chosen if isinstance(item.source, Flow)]
    readers.check(flows)
    if not flows:
        yield from (item.source for item in chosen if isinstance(item.source, Session))
        return
    from fuzzproto.infer.hinted_sessions import SessionHinter
    from fuzzproto.infer.layouts.payloads import PayloadTokenizer
    from fuzzproto.infer.layouts.refine import TokenBudget, refined
    from fuzzproto.infer.tokenize import Tokenizer

    services: dict[Service, list[Flow]] = {}
    for item in among:
        if isinstance(item.source, Flow):
            services.setdefault(item.service, []).append(item.source)
    efforts = _efforts({item.service: services[item.service] for item in flows})
    if not is_preview:  # what is played is worth the time, however large its channels are
        efforts |= dict.fromkeys(readers.meant, 1.0)
    is_cut = is_preview and is_large(flows)
    content_share = CONTENT_EFFORT if is_cut else 1.0
    tokenizer = cache(lambda service: Tokenizer(services[service], efforts[service], is_preview, content_share))
    payload_tokenizer = cache(
        lambda service, plugin: PayloadTokenizer(
            services[service], plugin, efforts[service] * content_share, is_preview
        )
    )
    raw_tokenizer = cache(lambda service: _raw_tokenizer(services[service]))
    model = cache(lambda service: readers.model(service, services[service]))
    parts = dict(divided(flows, tokenizer)) if is_cut else {}
    if parts:
        note(
            f"from flow {min(parts)} on, the contents of some messages stay one token, to save time; "
            "--flow N shows a flow in full"
        )
    detailed = (replace(item, source=parts[item.number].detailed) if item.number in parts else item for item in flows)
    unknown = [
        item for item in detailed if not item.is_empty and not item.source.transport.is_raw and not model(item.service)
    ]
    budget = TokenBudget(_MOST_MODELLED if is_preview else math.inf)
    hinter = SessionHinter(readers.hints(unknown, tokenizer, note))

    def in_detail(service: Service, flow: Flow) -> Session:
        if not flow.turns:
            return Session(flow.transport, (), flow.client, flow.server)
        if flow.transport.is_raw:
            return raw_tokenizer(service)(flow)
        if framer:
            return payload_tokenizer(service, framer).session(flow)
        if not (known := model(service)):
            return hinter.hinted(tokenizer(service).session(flow))
        was_spent = budget.left <= 0
        session = refined(flow, known, lambda part: tokenizer(service).session(part), budget)
        if budget.left <= 0 and not was_spent:
            note("only the first messages are read with their model; --flow N shows a flow in full")
        return session

    for item in chosen:
        if isinstance(item.source, Session):
            yield item.source
        elif part := parts.get(item.number):
            session = in_detail(item.service, part.detailed)
            yield replace(session, legs=(*session.legs, *tokenizer(item.service).outline(part.outlined)))
        else:
            yield in_detail(item.service, item.source)


def _efforts(services: dict[Service, list[Flow]]) -> dict[Service, float]:
    """In a large input, the services share the work of one, mostly by their size."""
    sizes = {service: sum(len(turn.data) for flow in each for turn in flow.turns) for service, each in services.items()}
    total, most = sum(sizes.values()), min(1.0, _FULLY_SEARCHED / len(sizes))
    return {
        service: most if total <= _SMALL_INPUT else min(1.0, size / total + 0.25 / len(sizes))
        for service, size in sizes.items()
    }


def _raw_tokenizer(flows: Sequence[Flow]) -> Callable[[Flow], Session]:
    from fuzzproto.infer.raw.sessions import RawTokenizer  # scapy takes a while to import

    return RawTokenizer(flows).session
