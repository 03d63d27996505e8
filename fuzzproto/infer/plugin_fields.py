"""Prepares recordings for plugins: unwraps them, and names and marks the tokens that plugins work on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, count

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.plugin import Plugin
from fuzzproto.extend.registry import fault_of
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.revise import as_one_leaf, with_encoded_group, with_tokens
from fuzzproto.session.encodings import problem_with
from fuzzproto.session.model import Calculated, Echo, Kind, Leg, Session, Side, Token, underived, walk


def as_flow(session: Session) -> Flow:
    turns = [Turn(leg.sender, leg.src, leg.dst, leg.data, ((0, leg.frame or 0),), leg.missing) for leg in session.legs]
    return Flow(session.transport, session.client, session.server, turns)


def unwrapped(flow: Flow, pipeline: PluginPipeline) -> Flow:
    """The flow as the plugins decode it, with one turn for each message."""
    turns: list[Turn] = []
    starts = []  # where each of the flow's turns begins among these
    for turn in flow.turns:
        starts.append(len(turns))
        messages = pipeline.unwrapped(turn.data, flow.transport.has_datagrams, turn.sender)
        turns += [turn._replace(data=message, frames=turn.frames[:1]) for message in messages if message]
    tls_from = flow.tls_from and [*starts, len(turns)][flow.tls_from]
    is_framed = any(type(plugin).message_end is not Plugin.message_end for plugin in pipeline.unwrappers[-1:])
    return replace(flow, turns=turns, is_framed=is_framed, tls_from=tls_from)


def marked(session: Session, pipeline: PluginPipeline, side: Side) -> Session:
    """Marks the tokens that plugins compute or wrap, in the legs of the side that fuzzproto plays."""
    legs = []
    for leg in session.legs:
        legs.append(_marked(leg, pipeline) if leg.sender is side else leg)
        if leg.sender is not side and pipeline.framer:  # what its fields are may depend on the request
            pipeline.framer.received(leg.data)
    alpn = session.tls.alpn or next((plugin.alpn_id for plugin in pipeline.plugins if plugin.alpn_id), "")
    ids = [{token.id for token in walk(leg.tokens)} for leg in legs]

    def without_dangling_echo(leaf: Token) -> Token:
        return underived(leaf) if isinstance(leaf.rule, Echo) and leaf.rule.token not in ids[leaf.rule.leg] else leaf

    legs = [with_tokens(leg, without_dangling_echo) for leg in legs]
    return replace(session, legs=tuple(legs), tls=replace(session.tls, alpn=alpn))


def _marked(leg: Leg, pipeline: PluginPipeline) -> Leg:
    known = {token.name for token in walk(leg.tokens)}
    parts = [(plugin, *part) for plugin in pipeline.plugins for part in _encoded_parts(plugin, leg.data)]
    for _, start, end, encoding in parts:
        leg = with_encoded_group(leg, start, end, encoding)
    named = [each for plugin in pipeline.plugins for each in _fields(plugin, leg.data)]
    named += [each for plugin, start, end, _ in parts for each in _inner_fields(plugin, leg, start, end)]
    if fields := [(start, end, name) for start, end, name in named if name not in known]:
        field_map = FieldMap.of(leg)
        for start, end, name in fields:
            field_map.carve(start, end, name, as_leaf=name in pipeline.computers)
        leg = replace(leg, tokens=field_map.build())
    ids = count(max(token.id for token in walk(leg.tokens)) + 1)

    weights = {name: weight for plugin in pipeline.plugins for name, weight in plugin.field_weights.items()}

    def mark(token: Token, outer: str) -> Token:
        if token.name in weights and token.name != outer and token.name not in known:  # a session file has its own
            token = replace(token, weight=weights[token.name])
        if token.name in pipeline.computers:
            return replace(underived(token), rule=Calculated())
        token = replace(token, children=tuple(mark(child, token.name) for child in token.children))
        if token.name == outer or token.name not in pipeline.wrappers:  # leaves bear the name of the field around them
            return token
        if token.children and not token.encoding:
            return replace(token, wrapped=True)
        return Token(token.id, Kind.GROUP, children=(replace(token, id=next(ids)),), name=token.name, wrapped=True)

    return replace(leg, tokens=tuple(mark(token, "") for token in as_one_leaf(leg, pipeline.computers).tokens))


def _fields(plugin: Plugin, message: bytes) -> Iterator[tuple[int, int, str]]:
    fields = plugin.fields(message)
    if not hasattr(fields, "items") or not all(isinstance(where, slice) for where in fields.values()):
        raise fault_of(plugin.fields, "it must return a mapping from names to slices")
    spans = sorted((*where.indices(len(message))[:2], name) for name, where in fields.items())
    for (start, end, name), (inner, outer, other) in combinations(spans, 2):
        if start < inner < end < outer:
            raise fault_of(plugin.fields, f"'{name}' and '{other}' overlap; one must hold the other, or follow it")
    yield from ((start, end, name) for start, end, name in spans if start < end)


def _encoded_parts(plugin: Plugin, message: bytes) -> Iterator[tuple[int, int, str]]:
    for part in plugin.encoded_parts(message):
        match part:
            case (slice() as where, str() as encoding):
                if problem := problem_with(encoding):
                    raise fault_of(plugin.encoded_parts, problem)
                yield *where.indices(len(message))[:2], encoding
            case _:
                raise fault_of(plugin.encoded_parts, "it must return pairs of a slice and the name of an encoding")


def _inner_fields(plugin: Plugin, leg: Leg, start: int, end: int) -> list[tuple[int, int, str]]:
    """Those in the plain form of an encoded group, by their offsets in the leg's field map."""
    field_map = FieldMap.of(leg)
    first, last = field_map.layers.get((start, end), (0, 0))
    fields = _fields(plugin, field_map.data[first:last]) if last else ()
    return [(first + low, first + high, name) for low, high, name in fields]


def unused_names(pipeline: PluginPipeline, sessions: Sequence[Session], side: Side) -> Iterator[str]:
    """Yields a warning for each plugin method that is never called, because no leg has any of its fields."""
    legs = (leg for session in sessions for leg in session.legs if leg.sender is side)
    known = {token.name for leg in legs for token in walk(leg.tokens)}
    for plugin in pipeline.plugins:
        for method, owners in (("compute", pipeline.computers), ("wrap", pipeline.wrappers)):
            names = [name for name, owner in owners.items() if owner is plugin]
            if bool(names) == (getattr(type(plugin), method) is getattr(Plugin, method)):
                raise fault_of(type(plugin), f"it needs both '{method}s' and the method '{method}', or neither")
            if names and known.isdisjoint(names):
                yield f"{type(plugin).__name__}.{method} is never called: no leg has a field named {', '.join(names)}"
